"""Uses a timeline page as a reader would."""

from collections import Counter

_FOLLOW = """(hash) => new Promise((done) => {
  addEventListener("hashchange", () => done(), { once: true });
  location.hash = hash;
})"""
_STRIP = """async (number) => {
  const { rankByNumber } = await import("viewers/data/model.js");
  const { describe } = await import("viewers/data/describe.js");
  const rank = rankByNumber.get(number);
  const { start, end } = rank.tables.strip;
  const sums = {};
  start.forEach((time, index) => {
    const { title } = describe({ rank, table: "strip", index });
    sums[title] = (sums[title] ?? 0) + end[index] - time;
  });
  return sums;
}"""
_PIXELS = """({ x, y, width }) => {
  timeline.draw();
  const canvas = document.getElementById("lanes");
  const box = canvas.getBoundingClientRect();
  const copy = new OffscreenCanvas(width, 1).getContext("2d");
  copy.drawImage(canvas, -Math.floor(x - box.left), -Math.floor(y - box.top));
  const { data } = copy.getImageData(0, 0, width, 1);
  const hex = (at) => [...data.subarray(at, at + 3)].map((v) => v.toString(16).padStart(2, "0")).join("");
  return Array.from({ length: width }, (_, i) => `#${hex(4 * i)}`);
}"""


def written(folder, page, name="page"):
    (file := folder / f"{name}.html").write_text(page, encoding="utf-8")
    return file


def watch_for_faults(page):
    """A list that gathers the page's errors, and its requests for anything but a page on disk."""
    faults = []

    def requested(request):
        opening = request.is_navigation_request() and request.url.startswith("file:")
        if not opening and not request.url.startswith(("data:", "blob:")):
            faults.append(f"requested {request.url}")

    page.on("request", requested)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    return faults


class Timeline:
    def __init__(self, page):
        self.page = page

    @property
    def view(self):
        return tuple(self.page.evaluate("[timeline.state.view.start, timeline.state.view.end]"))

    @property
    def length(self):
        start, end = self.view
        return end - start

    def show(self, start, end):
        self.page.evaluate("([start, end]) => timeline.setView({ start, end })", [start, end])

    def find(self, query):
        """Searches, and selects the next match."""
        self.page.fill("#search", query)
        self.page.press("#search", "Enter")

    def pick(self, query):
        """Selects the next match, ends the search, and gives the box of its bar."""
        self.find(query)
        self.page.fill("#search", "")
        return self.selected_box()

    def selected_box(self):
        return self.page.evaluate("timeline.boxOf(timeline.state.selection)")

    def hover(self, box):
        self.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def facts(self, selector):
        """The title of the tooltip or the detail panel, and its facts by name."""
        holder = self.page.locator(selector)
        holder.wait_for()
        names, values = (holder.locator(tag).all_text_contents() for tag in ("dt", "dd"))
        return holder.locator("h2").text_content(), dict(zip(names, values, strict=True))

    def pixels(self, x, y, width=1):
        return self.page.evaluate(_PIXELS, {"x": x, "y": y, "width": width})

    def colour(self, name):
        return self.page.evaluate(
            "name => getComputedStyle(document.body).getPropertyValue(name)", f"--{name}"
        )

    def lanes_height(self):
        return self.page.locator("#content").bounding_box()["height"]

    def colours_along(self, box):
        """How many pixels of each colour a bar has."""
        return Counter(self.pixels(box["x"], box["y"] + 1, int(box["width"])))

    def select(self, item):
        """`item` is as in a link, such as "1.strip.0". Gives the panel's title and facts."""
        self.page.evaluate(_FOLLOW, f"#item={item}")
        return self.facts("#details")

    def strip(self, rank):
        """The nanoseconds of each kind in a rank's strip, by the name that the page gives it."""
        return self.page.evaluate(_STRIP, rank)
