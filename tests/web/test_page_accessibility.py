"""axe-core on every tab and dialog. check_page.py covers both widths and every language."""

from tests.support.page_tour import find_serious_violations, visit_screens


def test_every_screen_passes_axe_and_fits_a_phone_in_german(enrolled_store, start_daemon, create_page):
    page = create_page(locale="de-AT")
    for screen in visit_screens(start_daemon, page, "de"):
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), screen
        assert not find_serious_violations(page), screen
