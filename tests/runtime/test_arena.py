import json

from bench.cases import corpus_case, corpus_entries


def test_the_arena_of_every_real_model_is_close_to_the_peak_live_bytes(impasto, device, corpus):
    for name, entry in corpus_entries(corpus).items():
        case = corpus_case(corpus, entry)
        arguments = ["--size", "{}x{}".format(*case.size), "--device", device, "--runs", 1, "--json"]
        figures = json.loads(impasto("bench", case.model, *arguments).stdout)
        assert figures["arena_bytes"] <= 1.2 * figures["live_bytes"], name
