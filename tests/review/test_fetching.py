import subprocess

import pytest

from evalcore.errors import SkilltrialError
from evalcore.review.git import Address, is_git_url
from evalcore.review.source import fetch, moved_on, store_for

SKILL = "---\nname: notes\ndescription: Takes notes.\n---\nBe brief.\n"


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.invalid", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(repo, files):
    for path, text in files.items():
        (repo / path).parent.mkdir(parents=True, exist_ok=True)
        (repo / path).write_text(text)
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Change")
    return git(repo, "rev-parse", "HEAD")


def source_of(skill, path=None, revision=None):
    with fetch(str(skill), path, revision) as fetched:
        return fetched.source


@pytest.fixture
def repo(tmp_path):
    repo = tmp_path / "my répo"
    skill = repo / "skills/notes"
    skill.mkdir(parents=True)
    git(repo, "init", "-b", "main")
    (tmp_path / "private").write_text("The reviewer's.")
    (skill / "run.sh").touch(0o755)
    (skill / "inward").symlink_to("SKILL.md")
    (skill / "outward").symlink_to(tmp_path / "private")
    (repo / "door").symlink_to(skill)
    commit(repo, {"skills/notes/SKILL.md": SKILL, "skills/other/SKILL.md": SKILL})
    return repo


def test_a_url_and_a_folder_give_the_same_skill(repo):
    with fetch(repo.as_uri(), "skills/notes/", None) as fetched:
        fetched.drop_outward_links()
        assert sorted(path.name for path in fetched.folder.iterdir()) == ["SKILL.md", "inward", "run.sh"]
        assert (fetched.folder / "inward").is_symlink()
    assert (fetched.folder.name, fetched.folder.exists()) == ("notes", False)
    for litter in ("__pycache__/a.pyc", "results/.blobs/a"):
        (repo / "skills/notes" / litter).parent.mkdir(parents=True)
        (repo / "skills/notes" / litter).touch()
    local = source_of(repo / "skills/notes/SKILL.md")
    assert (local.digest, local.path, local.modified) == (fetched.source.digest, "skills/notes", False)
    assert local.commit == fetched.source.commit == git(repo, "rev-parse", "HEAD")
    assert moved_on(local) is None
    (repo / "skills/notes/run.sh").chmod(0o644)
    assert source_of(repo / "skills/notes").modified
    assert "since" in moved_on(local)


@pytest.mark.slow
def test_a_revision_is_a_branch_a_tag_or_a_commit(repo):
    first = git(repo, "rev-parse", "HEAD")
    git(repo, "tag", "-a", "v1", "-m", "One")
    git(repo, "branch", "release/one")
    commit(repo, {"skills/notes/more.md": "More."})
    for revision in ("v1", "release/one", first, first[:8]):
        assert source_of(repo.as_uri(), "skills/notes", revision).commit == first
    assert moved_on(source_of(f"{repo.as_uri()}#release/one", "skills/notes")) is None
    assert "since" in moved_on(source_of(repo.as_uri(), "skills/notes", "v1"))
    for unknown in ("--all", "abcdef12"):
        with pytest.raises(SkilltrialError, match=r"no revision .*main, release/one, v1"):
            source_of(repo.as_uri(), "skills/notes", unknown)


def test_only_the_skills_own_files_move_it_on(repo):
    tested = source_of(repo.as_uri(), "skills/notes")
    commit(repo, {"skills/other/more.md": "More."})
    assert moved_on(tested) is None
    git(repo, "mv", "skills/notes", "skills/renamed")
    commit(repo, {})
    assert "removed from its repository since" in moved_on(tested)
    repo.rename(repo.with_name("gone"))
    assert moved_on(tested).endswith("could not be checked for later changes: its repository could not be read.")


@pytest.mark.parametrize("path", [None, "..", "door", "/etc", "skills/nots"])
def test_a_wrong_path_is_answered_with_the_skills(repo, path):
    with pytest.raises(SkilltrialError, match="one of: skills/notes, skills/other"):
        source_of(repo.as_uri(), path)


def test_a_repository_executes_nothing(repo, tmp_path):
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},skills/notes/vendor")
    (repo / "skills/notes/vendor").mkdir()
    commit(repo, {".gitattributes": "* filter=mark export-ignore\n"})
    for key in ("core.fsmonitor", "filter.mark.clean", "filter.mark.smudge"):
        git(repo, "config", key, f"touch {tmp_path}/ran")
    (repo / "skills/notes/SKILL.md").write_text(SKILL.upper())
    assert source_of(repo / "skills/notes").modified
    with fetch(repo.as_uri(), "skills/notes", None) as fetched:
        assert (fetched.folder / "SKILL.md").read_text() == SKILL
        assert [each.file for each in fetched.left_out] == ["vendor"]
    assert not (tmp_path / "ran").exists()


def test_a_password_is_neither_stored_nor_printed(repo, home):
    url = "https://me:s3cret@git.example.invalid/"
    git(repo, "config", "--global", f"url.{repo.parent.as_uri()}/.insteadOf", url)
    git(repo, "branch", "release/one")
    (repo.parent / "owner").mkdir()
    repo.rename(repo.parent / "owner/kit")
    source = source_of(f"{url}owner/kit/tree/release/one/skills/notes")
    assert (source.url, source.revision) == ("https://git.example.invalid/owner/kit", "release/one")
    assert source.path == "skills/notes"
    with pytest.raises(SkilltrialError, match="cannot be fetched") as raised:
        source_of(f"{url}owner/absent")
    assert "s3cret" not in str(raised.value)
    assert Address.parse("https://token@host.invalid/a.git?key=1").url == "https://host.invalid/a.git"


def test_urls_and_their_stores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for url in ("git@host.invalid:o/kit.git", "ssh://git@host.invalid:22/kit", "https://h.invalid/o/kit/tree/main/a"):
        assert store_for(url).root == tmp_path / "kit-workspace"
    assert not any(map(is_git_url, ("kit.git", "ext::true", "./a@b:c", "notes: old")))
    assert store_for("a/notes/SKILL.md").root == tmp_path / "a/notes-workspace"
    assert not list(tmp_path.iterdir())
