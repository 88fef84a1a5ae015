"""The README's example is valid, and every link between pages leads somewhere."""

import re
from pathlib import Path

from freshline.config import parse_config

ROOT = Path(__file__).resolve().parents[1]


def test_the_readmes_configuration_is_valid(tmp_path, monkeypatch):
    (example,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    for name in re.findall(r"\$\{(\w+)\}", example):
        monkeypatch.setenv(name, "not-a-real-secret")
    config = parse_config(example, tmp_path / "freshline.yaml")
    assert config.needs["morning_mail"] == ("kpi",)


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    links = [
        (page, link)
        for page in pages
        for link in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text("utf-8"))
    ]
    assert links
    assert [
        f"{page.name}: {link}" for page, link in links if not (page.parent / link).exists()
    ] == []
