from benchmarks import toolbox
from tests.support import program, shared_data


async def test_humaneval_solutions_pass_and_fail_in_the_sandbox_as_they_should():
    program("bwrap")
    reference = toolbox.rows(shared_data("humaneval/HumanEval.jsonl.gz"))
    recorded = toolbox.rows(shared_data("humaneval/reflexion_solutions.jsonl"))
    assert len(reference) == len(recorded) == 164
    assert await toolbox.failing_solutions(reference, "canonical_solution") == []
    assert len(await toolbox.failing_solutions(recorded, "solution")) == 164 - 150


def test_bfcl_schemas_register_and_accept_their_answers():
    count, refused = toolbox.refused_arguments(shared_data("bfcl"))
    at_odds_with_their_schema = {"multiple_76", "parallel_88", "parallel_152"}
    at_odds_with_their_schema |= {f"simple_python_{number}" for number in (17, 149, 200, 307, 358)}
    assert (count, refused.keys()) == (800, at_odds_with_their_schema)


def test_docs_finds_hotpotqa_evidence(tmp_path):
    questions = toolbox.rows(shared_data("hotpotqa/distractor.jsonl"))
    titles = toolbox.write_paragraphs(questions, tmp_path)
    by_words, by_both = (toolbox.recall(questions, tmp_path, titles, embeddings) for embeddings in ("none", "local"))
    assert min(by_words[0], by_both[0]) >= 45 and by_both[1] > by_words[1] and min(by_both[2:]) >= 24
    assert len(list(tmp_path.iterdir())) == 500
