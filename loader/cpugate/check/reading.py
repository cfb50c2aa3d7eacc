"""Read the facts of files, each once, and on all cores when that pays."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import NamedTuple, TypeVar

from cpugate.cache.audits import auditor_for, cached_imports, read_audited
from cpugate.check.bundle import Bundle
from cpugate.check.entry_points import has_packaged_binaries, imported_from
from cpugate.check.workers import in_processes
from cpugate.cpu.target import Target
from cpugate.errors import FileError
from cpugate.formats.imports import ALONE, Imports, Replies, Surroundings, read_imports
from cpugate.formats.library import Library
from cpugate.formats.read import read_file
from cpugate.inputs.files import BINARY, UNREADABLE, Content, DiskFile, File, ZipMember
from cpugate.inputs.unpacking import Unpacker

Facts = tuple[Library, ...]  # one for each slice; none if the file is no binary
Progress = Callable[[int, int], None]  # bytes done, bytes in all
_AuditTargets = Sequence[Target] | None  # those to work out checks for; None for no audit
_Result = TypeVar("_Result")


class _Task(NamedTuple):
    content: Content
    surroundings: Surroundings = ALONE


_Batch = list[_Task]

_BATCH_BYTES = 8 << 20  # a zip file's directory is parsed once for each batch
_BYTES_WORTH_A_POOL = 16 << 20
_MAX_WORKERS = 8  # each may hold a large library's tables
_LOST = (Library(damage="the process that read it was killed"),)


class Reader:
    def __init__(self, audit_for: _AuditTargets) -> None:
        self._audit_for = audit_for
        self._audited: dict[object, Facts] = {}
        self._unaudited: dict[object, Facts] = {}
        self._imported: dict[object, frozenset[str]] = {}
        self._with_replies: dict[tuple[object, Replies], Facts] = {}

    def read_ahead(self, bundles: Sequence[Bundle], parallel: bool, progress: Progress) -> None:
        if self._audit_for is not None:
            self._imported = _imported_in(bundles, parallel)
        tasks = [
            _Task(content, Surroundings(self._imported.get(key)))
            for key, content in _binaries_of(bundles).items()
        ]
        total = _size(tasks)
        done = 0
        progress(done, total)
        read_batch = partial(_read_batch, audit_for=self._audit_for)
        with closing(_results(read_batch, tasks, parallel)) as results:
            for batch, facts in results:
                for index, task in enumerate(batch):
                    self._audited[_key(task.content)] = facts[index] if facts else _LOST
                done += _size(batch)
                progress(done, total)

    def facts(self, file: File, audited: bool = True) -> Facts:
        if file.kind == UNREADABLE:
            return (Library(damage=file.problem),)
        if file.kind != BINARY or file.content is None:
            return ()
        known = self._audited if audited else self._unaudited
        key = _key(file.content)
        if key not in known:
            audit_for = self._audit_for if audited else None
            (known[key],) = _read_batch([_Task(file.content)], audit_for)
        return known[key]

    def facts_with_replies(self, file: File, replies: Replies) -> Facts:
        """From a second audit, if the file asks its libraries for any of these; otherwise none."""
        if file.content is None:
            return ()
        key = _key(file.content)
        if (key, replies) not in self._with_replies:
            (imports,) = _read_imports_of_batch([_Task(file.content)])
            surroundings = Surroundings(self._imported.get(key), imports.among(replies))
            tasks = [_Task(file.content, surroundings)]
            facts = _read_batch(tasks, self._audit_for)[0] if surroundings.replies else ()
            self._with_replies[key, replies] = facts
        return self._with_replies[key, replies]


def _binaries_of(bundles: Iterable[Bundle]) -> dict[object, Content]:
    contents: dict[object, Content] = {}
    for bundle in bundles:
        for file in bundle.files.values():
            if file.kind == BINARY and file.content:
                contents.setdefault(_key(file.content), file.content)
    return contents


def _imported_in(bundles: Sequence[Bundle], parallel: bool) -> dict[object, frozenset[str]]:
    """For each packaged file, the names that its users import. An audit needs them beforehand."""
    bundles = list(filter(has_packaged_binaries, bundles))
    tasks = list(map(_Task, _binaries_of(bundles).values()))
    imports: dict[object, Imports] = {}
    with closing(_results(_read_imports_of_batch, tasks, parallel)) as results:
        for batch, found in results:
            if found is None:  # a user may be among those that were lost
                return {}
            imports.update(zip((_key(task.content) for task in batch), found, strict=True))
    imported: dict[object, frozenset[str]] = {}
    for bundle in bundles:
        keys = {
            path: _key(file.content)
            for path, file in bundle.files.items()
            if file.kind == BINARY and file.content
        }
        by_path = imported_from(bundle, {path: imports[key] for path, key in keys.items()})
        for path, names in by_path.items():
            imported[keys[path]] = names.union(imported.get(keys[path], ()))
    return imported


def _results(
    work: Callable[[_Batch], _Result], tasks: list[_Task], parallel: bool
) -> Generator[tuple[_Batch, _Result | None], None, None]:
    batches = sorted(_batches(tasks), key=_size, reverse=True)
    workers = min(os.cpu_count() or 1, len(batches), _MAX_WORKERS)
    if parallel and workers > 1 and _size(tasks) >= _BYTES_WORTH_A_POOL:
        return in_processes(work, batches, workers)
    return ((batch, work(batch)) for batch in batches)


def _key(content: Content) -> object:
    """Equal for all links to one file."""
    return os.path.realpath(content.path) if isinstance(content, DiskFile) else content


def _size(batch: _Batch) -> int:
    return sum(task.content.size for task in batch)


def _batches(tasks: Iterable[_Task]) -> Iterator[_Batch]:
    by_archive: dict[str, _Batch] = {}
    for task in tasks:
        if isinstance(task.content, ZipMember):
            by_archive.setdefault(task.content.archive, []).append(task)
        else:
            yield [task]
    for members in by_archive.values():
        batch: _Batch = []
        size = 0
        for task in sorted(members, key=lambda task: task.content.size, reverse=True):
            batch.append(task)
            size += task.content.size
            if size >= _BATCH_BYTES:
                yield batch
                batch = []
                size = 0
        if batch:
            yield batch


def _read_batch(batch: _Batch, audit_for: _AuditTargets) -> list[Facts]:
    with Unpacker() as unpacker:
        return [_read(task, unpacker, audit_for) for task in batch]


def _read(task: _Task, unpacker: Unpacker, audit_for: _AuditTargets) -> Facts:
    try:
        with _on_disk(task.content, unpacker) as file:
            if audit_for is None:
                return read_file(file.path, name=file.member_name)
            if not file.member_name:  # a temporary copy is not worth caching
                return read_audited(file.path, audit_for, task.surroundings)
            return read_file(file.path, auditor_for(audit_for, task.surroundings), file.member_name)
    except FileError as error:
        return (Library(damage=str(error)),)


def _read_imports_of_batch(batch: _Batch) -> list[Imports]:
    with Unpacker() as unpacker:
        return [_read_imports(task.content, unpacker) for task in batch]


def _read_imports(content: Content, unpacker: Unpacker) -> Imports:
    try:
        with _on_disk(content, unpacker) as file:
            return read_imports(file.path) if file.member_name else cached_imports(file.path)
    except FileError:  # reading its facts reports that
        return Imports()


@contextmanager
def _on_disk(content: Content, unpacker: Unpacker) -> Iterator[DiskFile]:
    file = unpacker.on_disk(content)
    yield file
    if file is not content:  # so that a wheel never takes more of the disk than its largest file
        os.remove(file.path)
