"""A copy of a run that is being overwritten. While the copy is whole, it is the run."""

from collections.abc import Iterable

from etils import epath


class Backup:
    """`names` are the run's files and folders. The last of them marks a whole copy."""

    def __init__(self, run: epath.Path, names: tuple[str, ...]) -> None:
        self._run, self._names, self.path = run, names, run / "being-replaced"

    def is_whole(self) -> bool:
        return (self.path / self._names[-1]).exists()

    def make(self) -> None:
        self.drop()
        _copy(self._run, self.path, self._names[:-1])
        draft = self.path / "draft"
        (self._run / self._names[-1]).copy(draft)
        draft.rename(self.path / self._names[-1])

    def put_back(self) -> None:
        _copy(self.path, self._run, self._names)

    def drop(self) -> None:
        if self.path.exists():
            (self.path / self._names[-1]).unlink(missing_ok=True)
            self.path.rmtree(missing_ok=True)


def _copy(source: epath.Path, target: epath.Path, names: Iterable[str]) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for entry in (source / name for name in names):
        if entry.is_dir():
            _copy(entry, target / entry.name, [child.name for child in entry.iterdir()])
        elif entry.exists():
            entry.copy(target / entry.name, overwrite=True)
