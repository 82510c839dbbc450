"""What the simulation prints."""

from tests.simulation.faults import ALL, KINDS, NO_JOB

PHASES = ["run", "configure", "enter", "submit", "recover", "poll", "collect"]
HOOKS = ["check", "login", "balance"]
_BREACHES_SHOWN = 3


def failure(outcome, without=None, defaults=False):
    breaches = outcome.breaches
    lines = [f"Seed {outcome.seed} failed:"]
    lines += [f"  {kind}: {what}" for kind, what in breaches[:_BREACHES_SHOWN]]
    if rest := breaches[_BREACHES_SHOWN:]:
        lines.append(f"  and {len(rest)} more: {', '.join(sorted({kind for kind, _ in rest}))}")
    flags = f"--replay {outcome.seed}" + (f" --without {without}" if without else "")
    flags += " --defaults" if defaults else ""
    return "\n".join([*lines, f'  Replay it with: make simulate ARGS="{flags}"'])


def summary(seeds, faults, totals, seconds):
    columns = [ALL, *PHASES, *HOOKS, NO_JOB]
    rows = {kind: [faults[kind, column] for column in columns] for kind in KINDS}
    rows["total"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    table = [" " * 14 + "".join(f"{column:>10}" for column in columns)]
    table += [f"{kind:<14}" + "".join(f"{n:>10,}" for n in row) for kind, row in rows.items()]
    verdict = f"{totals['failed']} of {len(seeds)} seeds failed." if totals["failed"] else None
    return "\n".join(
        [
            "Faults, by the phases of the jobs that they hit. One fault may hit several.",
            *table,
            "",
            f"Seeds {seeds[0]} to {seeds[-1]}: {rows['total'][0]:,} faults in {seconds:.0f} s, "
            f"over {totals['steps']:,} steps and {totals['seconds'] / 3600:.1f} virtual hours.",
            f"Of {totals['jobs']:,} jobs, {totals['jobs_done_under_faults']:,} succeeded while "
            f"faults struck, and {totals['killers']:,} killed their workers. "
            f"The site took {totals['submissions']:,} submissions, of which {totals['repeats']:,} "
            f"were a job's second or later, and refused {totals['refusals']:,}.",
            verdict or "No breach.",
        ]
    )
