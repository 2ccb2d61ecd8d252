"""Generate the reference pages from the code. A test checks that they are current."""

from pathlib import Path

from generators import api, commands, settings

PAGE_RENDERERS = {
    "api.md": api.render_page,
    "commands.md": commands.render_page,
    "settings.md": settings.render_page,
}

if __name__ == "__main__":
    for file_name, render_page in PAGE_RENDERERS.items():
        Path(__file__).with_name(file_name).write_text(render_page(), encoding="utf-8")
