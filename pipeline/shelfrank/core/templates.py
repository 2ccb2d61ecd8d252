"""The Jinja environment of the HTML reports."""

from jinja2 import Environment, PackageLoader, StrictUndefined


def create_template_environment(package_name: str) -> Environment:
    """Return an environment for the templates in `package_name`. It escapes every value."""
    environment = Environment(
        loader=PackageLoader(package_name, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_count"] = "{:,}".format
    return environment
