"""`kiln inspect` and `kiln layout`."""

import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from command import KERNELS, kiln, needs_ptxas, run

GRAM = [f"{KERNELS}:gram", "--signature", "*fp16:16, *fp32:16, i32:16"]
LINES = KERNELS.read_text().splitlines()
DOT_LINE = 1 + next(i for i, line in enumerate(LINES) if "tl.dot" in line)

# Clicks the line with the dot, and reports what each pane then has lit.
CLICK = f"""<script>
const opening = document.querySelector('#source .lit');
document.querySelector("#source [data-line='{DOT_LINE}']").click();
const lit = pane => [...document.querySelectorAll(`#${{pane}} .lit`)].map(it => it.textContent);
document.body.textContent = [
  document.title, opening.textContent, lit('source'), lit('ir'), lit('code')].join('@@@');
</script>"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def html():
    return kiln("inspect", *GRAM).stdout


def test_the_page_stands_alone_and_keeps_source_as_text(html):
    page = Page(html)
    assert page.tags.count("script") == 1 and "b" not in page.tags
    assert not page.attributes & {"src", "href"} and "url(" not in html
    assert all(line in page.text for line in LINES)


def test_the_page_explains_the_kernel(html):
    headings = re.findall("<h2>(.*?)</h2>", html)
    for topic in ("Decisions", "Barriers", "Memory accesses", "Shared memory", "Layouts"):
        assert any(topic in heading for heading in headings)
    assert "pipelined" in html and "<svg" in html


@needs_ptxas
def test_the_page_has_the_assemblers_figures():
    log = kiln("compile", *GRAM, "--emit", "cubin", "--verbose").stderr
    registers = re.search(r"Used (\d+) registers", log)[1]
    page = kiln("inspect", *GRAM, "--unchecked").stdout
    assert f"<dt>registers</dt><dd>{registers}<" in page and "of 64 warps" in page


def test_the_page_shows_the_code_that_a_launch_would_run(html):
    assert "<dt>premises" in html
    assert "<dt>premises" not in kiln("inspect", *GRAM, "--unchecked").stdout


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_click_lights_up_a_line_in_each_pane(html, tmp_path):
    (tmp_path / "page.html").write_text(html + CLICK)
    offline = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
    options = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path}"]
    dom = run("chromium", *options, *offline, "--dump-dom", tmp_path / "page.html").stdout
    title, opening, source, ir, code = dom.partition("<body>")[2].split("@@@")
    assert title == "gram" and source == LINES[DOT_LINE - 1]
    assert opening == "def gram(x, out, depth):"
    assert "mma" in ir and "wgmma.mma_async" in code and "st.global" not in code


def cells(*words):
    return np.array([row.split() for row in kiln("layout", *words).stdout.splitlines()[1:]])


def test_a_blocked_layout_is_drawn_as_it_is_defined():
    rows, columns = np.indices((32, 16))
    threads = rows % 16 * 4 + columns // 4
    registers = columns % 4 + rows // 16 * 4
    expected = np.char.add(np.char.add(threads.astype(str), ":"), registers.astype(str))
    drawn = cells("BlockedLayout([1, 4], [8, 4], [2, 1], [1, 0])", "--shape", "32,16")
    np.testing.assert_array_equal(drawn, expected)


def test_a_swizzle_is_drawn_as_the_isa_defines_it():
    offsets = np.arange(16 * 64).reshape(16, 64)
    drawn = cells("NVMMASharedLayout(128, 16)", "--shape", "16,64", "--dtype", "fp16")
    np.testing.assert_array_equal(drawn.astype(int), offsets ^ (offsets >> 6 & 7) << 3)


def test_a_picture_is_well_formed_svg(tmp_path):
    kiln("layout", "BlockedLayout([2], [32], [1], [0])", "--shape", 64, "-o", tmp_path / "a.svg")
    labels = [it.text for it in ElementTree.parse(tmp_path / "a.svg").iter() if it.text]
    assert {f"{i // 2}:{i % 2}" for i in range(64)} <= set(labels)


@pytest.mark.parametrize(
    "layout, shape, status, complaint",
    [
        ("BlockedLayout([1], [32], [4], [0])", "4,4", 1, "rank"),
        ("BlockedLayout([1], [32], [4], [0])", "781", 2, "powers of 2"),
        ("Nothing()", "4", 1, "Nothing"),
    ],
)
def test_a_layout_that_cannot_be_drawn(layout, shape, status, complaint):
    assert complaint in kiln("layout", layout, "--shape", shape, status=status).stderr
