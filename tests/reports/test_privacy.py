import platform

import pandas as pd

import perflab
from perflab.reports.privacy import for_sending


def test_hosts_are_numbered_alike_everywhere_and_a_plain_word_only_where_it_can_be_a_host(monkeypatch):
    monkeypatch.setattr(platform, "node", lambda: "default")
    frame = pd.DataFrame({"variant": "default", "host": ["gpu-7.lab", "default"], "file": "gpu-7_12.json"})
    result = perflab.Result("sweep", "s", {"summary": frame}, {"files": ["gpu-7_12.json"]}, ["gpu-7.lab and gpu-70"])
    (sent,) = for_sending([result])
    assert sent.frame.to_dict("list") == {
        "variant": ["default"] * 2,
        "host": ["host 1", "host 2"],
        "file": ["host 1_12.json"] * 2,
    }
    assert (sent.meta, sent.findings) == ({"files": ["host 1_12.json"]}, ["host 1 and gpu-70"])
    assert list(frame["host"]) == ["gpu-7.lab", "default"]
