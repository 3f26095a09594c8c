"""`ablate`: leaves out each section of a skill in turn, to learn which of them its cases need."""

from dataclasses import replace
from pathlib import Path

from evalcore.advice import Message
from evalcore.errors import SkilltrialError
from evalcore.events import Progress
from evalcore.patch.ablation import MOST_REPEATS, WHOLE
from evalcore.patch.ablation_run import AblationRun
from evalcore.patch.interrupted import locate_after_patches
from evalcore.records.ablation import AblationResult
from evalcore.reports.page import ABLATION_PAGE, saved, with_page
from evalcore.runs.engine_choice import model_argument
from evalcore.runs.limits import Budget, Limits
from evalcore.runs.load import load_runnable
from evalcore.runs.neighbours import among_neighbours
from evalcore.runs.options import RunOptions
from evalcore.runs.plan import Arm
from evalcore.runs.resume import load_as_it_ran
from evalcore.runs.setup import set_up_run
from evalcore.store.locks import in_use
from evalcore.store.runs import Store
from evalcore.suite.skill_files import notes_on_skills
from evalcore.text import decode_losslessly


def ablate_skill(
    skill: str | Path | None = None, options: RunOptions | None = None, *, progress: Progress | None = None
) -> AblationResult:
    """Say which sections of SKILL.md the cases need. It edits nothing, and blocks as `run` does.

    It chooses its own arms and repeats, so the options for those have no effect.
    """
    options, progress = options or RunOptions(), progress or Progress()
    if options.several or options.workspace:
        raise SkilltrialError("An ablation is one run, on one engine and model, with a fresh workspace for each trial.")
    options = replace(options, engine=next(iter(options.all_engines), None), model=next(iter(options.all_models), None))
    store = Store.of_skill(locate_after_patches(skill, options.output_dir).root, options.output_dir)
    if options.resume:
        suite, findings, options = load_as_it_ran(skill, options, store, "ablation")
    else:
        suite, findings = load_runnable(skill, options.cases, options.exclude_cases)
    setup = set_up_run(
        suite,
        replace(options, repeats=MOST_REPEATS),
        store,
        Limits(Budget(options.max_runs, options.max_tokens, options.max_cost)),
        arms=[Arm(WHOLE, suite)],
        warnings=[str(each) for each in (*findings, *notes_on_skills(suite))],
        progress=progress,
        kind="ablation",
    )
    with in_use([] if options.dry_run else [store]):
        ablation = AblationRun(among_neighbours(setup))
        if options.dry_run:
            return ablation.as_planned()
        # Read now, since the skill may be edited while its copies are tried.
        skill_md = decode_losslessly((suite.root / "SKILL.md").read_bytes())
        result = ablation.execute(progress)
        model = model_argument(setup.harness.engine.spec.name, options.provider, options.model)
        next_step = Message.keeping(result.next_step, engine=options.engine, model=model, runtime=options.runtime)
        result = result.replace(next_step=next_step)
        return with_page(result, lambda: _write_page(result, skill_md, store))


def _write_page(result: AblationResult, skill_md: str, store: Store) -> Path:
    from evalcore.reports.html.ablation_page import render

    return saved(store.root / str(result.run_id) / ABLATION_PAGE, render(result, skill_md, store))
