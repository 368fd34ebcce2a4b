import pytest
from support import doc_examples


@pytest.mark.parametrize("page", ["python.md", "serving.md"])
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(doc_examples(page), {})
