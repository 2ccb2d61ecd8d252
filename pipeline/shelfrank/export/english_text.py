"""Synthetic English products, which stand in for training rows when a reranker is not trained."""

from shelfrank.export.varied_text import Products

# (query, title, description), written by a language model. Neighbors are related products, because
# `build_varied_pairs` pairs each one with the previous query.
ENGLISH_PRODUCTS: Products = (
    ("cordless drill", "20V MAX Cordless Drill/Driver Kit, 1/2 in.", "Includes two batteries."),
    ("drill bits", "Titanium Twist Drill Bit Set (21-Piece)", "For metal, wood and plastic."),
    ("wood screws 2 inch", "#8 x 2-1/2 in. Flat Head Deck Screw (5 lb.-Pack)", "Coated steel."),
    ("blue velvet sofa", "maribel 84'' square arm loveseat", "navy upholstery , solid wood legs ."),
    ("round coffee table", "oakley solid wood end table with storage", "a rustic look at home"),
    ("usb c charger", "65W GaN Wall Charger, 3-Port Fast Charging Block", "Works with laptops."),
    ("phone case without magnet", 'Slim Magnetic Phone Case 6.1" - Clear', "Drop tested to 10 ft"),
    ("womens running shoes", "Women's Trail Running Sneaker, Size 8.5 Wide", "Breathable mesh."),
    ("kids socks", "Boys' Cushioned Crew Socks, 12 Pairs, Black/Grey", "80% cotton, 20% nylon"),
    ("gluten free pasta", "Organic Brown Rice Penne, 16 Ounce (Pack of 6)", "Cooks in 9 minutes."),
    ("how long do air filters last", "HVAC Air Filter 20x25x1 MERV 11", "Replace every 90 days."),
    ("mystery books", "The Silent Harbor: A Novel (Book 3)", "A detective returns to her town."),
    ("led shop light", "4 ft. 5000-Lumen Linkable LED Shop Light", "Daylight, with a pull chain."),
    ("light bulbs 60w", "A19 Dimmable Bulb, 75-Watt Equivalent, 4-Pack", "Soft white, 2700K."),
    ("bathrom faucet", "Single-Handle Bathroom Faucet in Brushed Nickel", "Drain is included."),
    ("queen bed frame", "hollis king upholstered platform bed", "no box spring is required ."),
    ("grey area rug 8x10", "ansel geometric gray / ivory indoor rug", "low pile and easy to clean"),
    ("wireless earbuds", "Bluetooth 5.3 Over-Ear Headphones, 40H Playtime", "Noise cancelling mic"),
    ("hdmi cable 10 ft", "8K HDMI 2.1 Cable 10FT/3M, Braided", "Supports 4K at 120Hz and eARC."),
    ("mens winter coat", "Men's Waterproof Ski Jacket with Hood, XL", "Fleece lining; 5 pockets."),
    ("toys for 3 year old", "Wooden Building Blocks Set - 100 Pcs", "A gift for ages 3 and up!"),
    ("decaf coffee pods", "Medium Roast Ground Coffee, 12 oz Bag", "Notes of cocoa and caramel."),
    ("what removes wine stains", "Oxygen Laundry Stain Remover Spray", "Lifts wine and grease."),
    ("sunscreen spf 50", "Mineral Face Sunscreen Lotion SPF 50, 3 Fl Oz", "Fragrance-free."),
)
