"""Text is read in its own encoding, or the load asks for it."""

import re

import pytest

from tests.files.reading import read, refusal


def table(text):
    return "id;name\n1;Smith\n" + "".join(f"2;{name}\n" for name in text.split("/"))


@pytest.mark.parametrize(
    "text",
    [
        *["Müller/Größe", "„Fuß“", "Muñoz/¿Qué?/Nº 5", "JOSÉ/MÜLLER/NESTLÉ®", "Søren/Åsa/Töölö"],
        *["Conceição/Simões", "Forlì/città", "«\u00a0café\u00a0»/créée/cœur/à/où", "naïve"],
        *["äöüÄÖÜß", "æøå", "Niccolò", "Benoît", "Peñalver/Carreño/Cortés/Vallés/García"],
        *["caffè/è/tè", "Ó Briain/Seán", "à"],
        *["12,50 € net", "£12k", "it’s “big” – very…", "20°C/5 µg/3 m³/½/§ 4", "€€€", "Škoda"],
    ],
)
def test_a_western_file_needs_no_setting(save, text):
    assert read(save(table(text).encode("cp1252"))).columns["name"][1:] == text.split("/")


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Иванов/Ольга"),
        ("cp1251", "Ян"),
        ("cp1251", "да"),
        ("cp1251", "д/н"),
        ("cp1250", "Kč"),
        ("cp1250", "Kovač/Horvat"),
        ("koi8-r", "Иванов/Ольга"),
        ("cp866", "Иванов/Ольга"),
        ("cp1250", "Wałęsa/Kraków"),
        ("cp1250", "Łódź"),
        ("cp1250", "Dvořák/Novák"),
        ("cp1250", "Győr/Tóth"),
        ("cp1250", "Petrović"),
        ("cp1250", "Gdańsk"),
        ("cp1250", "Horvat/Mihelič"),
        ("cp1250", "Mădălina/Tănase/Brăila"),
        ("iso8859-2", "Wałęsa/Dąbrowski"),
        ("cp1253", "Αθήνα"),
        ("cp1254", "Yılmaz/Öztürk"),
        ("cp1255", "ירושלים"),
        ("cp1256", "القاهرة"),
        ("cp1257", "Klaipėda/Bērziņš"),
        ("shift_jis", "東京/田中"),
        ("euc-jp", "東京/田中"),
        ("iso-2022-jp", "東京/田中"),
        ("gbk", "北京/张三"),
        ("big5", "台北/陳大文"),
        ("cp949", "서울/김민수"),
        ("cp850", "Köln/Müller"),
        ("mac-roman", "Müller/José"),
    ],
)
def test_any_other_encoding_is_asked_for(save, encoding, text):
    path = save(table(text).encode(encoding))
    message = refusal(path)
    assert re.search("line [34] reads '2;", message)
    assert "set encoding: " in message
    assert read(path, encoding=encoding).columns["name"][1:] == text.split("/")


def test_the_question_shows_how_a_line_would_read(save):
    assert "line 4 reads '2;Wa" in refusal(save(table("Kraków/Wałęsa").encode("cp1250")))
    path = save(table("Иванов Сергей/Петрова Ольга/Москва").encode("cp1251"))
    assert "As windows-1251, line 3 reads '2;Иванов Сергей'" in refusal(path)


@pytest.mark.parametrize("blocks", [None, "small_blocks"])
@pytest.mark.parametrize(("usual", "odd"), [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_a_line_in_another_encoding_is_named(save, request, blocks, usual, odd):
    if blocks:
        request.getfixturevalue(blocks)
    content = ("id,name\n" + "1,Müller\n" * 100).encode(usual) + "2,Müller\n".encode(odd)
    assert "line 102 is " in refusal(save(content))


def test_western_accents_at_the_start_do_not_vouch_for_later_ones(save, small_blocks):
    content = table("Kraków/" + "Nowak/" * 200 + "Wałęsa/Dąbrowski").encode("cp1250")
    assert "line 204 reads '2;Wa" in refusal(save(content))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_overrules_the_setting(save, encoding):
    assert read(save("a\nЖук\n".encode(encoding)), encoding="cp1251").columns == {"a": ["Жук"]}


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("text", ["a,b\n1,x\n", "имя,город\nИван,Москва\n"])
def test_unicode_needs_no_mark(save, encoding, text):
    assert read(save(text.encode(encoding))).columns == read(save(text)).columns


@pytest.mark.parametrize("end", ["\n", "\r"])
def test_letters_that_lie_across_blocks_arrive_whole(save, small_blocks, end):
    names = [f"{'x' * (n % 3)}{'é東😀' * (n % 7)}." for n in range(300)]
    assert read(save(end.join(["name", *names]))).columns["name"] == names
