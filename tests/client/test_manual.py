import re

import pytest

from support import ROOT


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda p: p.name
)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^) ]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        assert (target := page.parent / name if name else page).exists(), link
        assert not anchor or anchor in anchors(target), link
