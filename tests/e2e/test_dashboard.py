"""The dashboard on a real node. The browser runs in the machine's own network namespace."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.browsing import MARKUP, chromium, has_no_markup, open_tab, row, strict_page
from tests.e2e.namespace import SLEEP, container, mount


@pytest.fixture
def browser(ns, tmp_path):
    program = tmp_path / "chromium"
    program.write_text(f'#!/bin/sh\nexec nsenter --target={ns.machine._init} --net chromium "$@"\n')
    program.chmod(0o755)
    with chromium(program) as browser:
        yield browser


def test_long_logs_a_crash_loop_and_plots(ns, browser, tmp_path):
    pause = "until [ -e /data/go ]; do sleep 0.2; done"
    script = f"seq 20000 | sed 's/^/line /'; echo '{MARKUP}'; {pause}; echo later; {SLEEP}"
    volume = {"name": "data", "hostPath": {"path": str(tmp_path)}}
    ns.start(container(script, volumeMounts=[mount("data")]), name="chatty", volumes=[volume])
    ns.start(container("echo out of luck; exit 3"), name="crashing")
    with (
        ns.machine.background("wherry", "dashboard", "-n", ns.name, stdout=subprocess.PIPE) as command,
        strict_page(browser) as page,
    ):
        page.goto(command.stdout.readline().split()[-1])
        row(page, "Pod chatty").click()
        log = open_tab(page, "Logs")
        expect(log).to_contain_text(f"line 20000\n{MARKUP}")
        assert has_no_markup(page)
        assert len(log.locator("pre").inner_text().splitlines()) == 500

        (tmp_path / "go").touch()
        expect(log).to_contain_text("later")
        assert log.evaluate("each => each.scrollHeight - each.scrollTop - each.clientHeight") < 8

        page.get_by_label("Filter lines").fill("LINE 777")
        expect(log.locator("pre")).to_have_text("\n".join(f"line {n}" for n in (777, *range(7770, 7780))))
        with page.expect_download() as saving:
            page.get_by_role("link", name="Save").click()
        assert saving.value.suggested_filename == "chatty-main.log"
        assert saving.value.path().read_text() == ns.logs("chatty")

        row(page, "Pod crashing").click()
        expect(page.get_by_role("tabpanel")).to_contain_text("Log: out of luck")
        expect(row(page, "Pod crashing").locator(".state.bad")).to_be_visible()
        log = open_tab(page, "Logs")
        page.get_by_label("Previous run").check()
        page.reload()
        expect(page.get_by_label("Previous run")).to_be_checked()
        expect(log.locator("pre")).to_have_text("out of luck")

        page.keyboard.press("Escape")
        for subject in (page.locator(".node"), row(page, "Pod chatty")):
            expect(subject.get_by_role("img", name="Memory:")).to_be_visible()
