"""Make a traced command see a target on the real CPU, and fail where it would fail there."""

from __future__ import annotations

import errno
import mmap
import os
import signal
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from cpugate import _native
from cpugate.cpu.host import hardware_host
from cpugate.cpu.target import Target
from cpugate.running import ptrace
from cpugate.running.native import findings, questions
from cpugate.running.native.coverage import Coverage
from cpugate.running.native.cpuid import ImitatedCpu
from cpugate.running.native.cpuinfo import imitated_cpuinfo
from cpugate.running.native.handlers import USED_SIGNALS, Handlers
from cpugate.running.native.injection import X86_64, refuse_call, result_of_call
from cpugate.running.native.registers import RIP, is_64_bit
from cpugate.running.native.self_reading import SelfReading
from cpugate.running.native.site_cache import SiteCache
from cpugate.running.native.sites import READER
from cpugate.running.process import Mapping, Process
from cpugate.running.report import Report
from cpugate.running.seccomp import Row, Stop, stopping_filter
from cpugate.running.stand_in import Routine, StandIn

if TYPE_CHECKING:
    from cpugate.advice.machine import Machine

FINDINGS_EXIT_CODE = 1
_LONGEST_INSTRUCTION = 15
_NOT_A_PLAIN_READ = os.O_ACCMODE | os.O_DIRECTORY | os.O_CREAT
_SET_DUMPABLE = 4  # an option of prctl
_STOPS = (
    Stop("mmap", argument=2, value=mmap.PROT_EXEC, mask=mmap.PROT_EXEC),
    Stop("mprotect", argument=2, value=mmap.PROT_EXEC, mask=mmap.PROT_EXEC),
    Stop("pkey_mprotect", argument=2, value=mmap.PROT_EXEC, mask=mmap.PROT_EXEC),
    Stop("open", argument=1, value=os.O_RDONLY, mask=_NOT_A_PLAIN_READ),
    Stop("openat", argument=2, value=os.O_RDONLY, mask=_NOT_A_PLAIN_READ),
    Stop("openat2"),
    Stop("pkey_alloc"),
    Stop("prctl", argument=0, value=_SET_DUMPABLE),
    *(Stop("rt_sigaction", argument=0, value=number) for number in USED_SIGNALS),
)
_EXITS = (Stop("exit"), Stop("exit_group"))


class Imitation(StandIn):
    def __init__(self, target: Target, report: Report, keeps_going: bool) -> None:
        self._target = target
        self._report = report
        self._command = os.getpid()
        self._cpu = ImitatedCpu(target, cache(_native.cpuid))
        self._real_cpuinfo = Path(questions.CPUINFO).read_text(errors="replace")
        self._faults_on_cpuid = questions.can_fault_on_cpuid(self._real_cpuinfo)
        self._coverage = Coverage(SiteCache(target.features))
        self._handlers = Handlers()
        self._self_reading = SelfReading(self._coverage)
        self._findings = findings.Findings(target, self) if keeps_going else None
        self._cpuinfo_path = ""

    def seccomp_filter(self) -> list[Row]:
        return stopping_filter(_STOPS + _EXITS if self._findings else _STOPS, X86_64)

    def start(self) -> None:
        self._cpuinfo_path = questions.publish(imitated_cpuinfo(self._real_cpuinfo, self._cpu))

    def at_event(self, process: Process, event: int) -> Routine | None:
        if event == ptrace.EVENT_SECCOMP:
            return self._at_system_call(process)
        if event == ptrace.EVENT_EXEC:
            return self._at_exec(process)
        is_new_process = event == ptrace.EVENT_STOP and not self._handlers.knows(process)
        if is_new_process and is_64_bit(ptrace.registers(process.thread)):
            return self._handlers.at_birth(process)
        return None

    def at_signal(self, process: Process, number: int) -> Routine | None:
        if number == signal.SIGTRAP and self._self_reading.at_trap(process):
            return self._handlers.repair(process, number)
        if number not in USED_SIGNALS:
            return None
        is_fault = ptrace.signal_info(process.thread).is_fault
        if is_fault and self._settles(process, number):
            return self._handlers.repair(process, number)
        is_lost = is_fault and self._handlers.is_lost(process, number)
        if is_lost and process.has_another_stopped_thread():
            # A fault of ours in that thread has taken the handler. This one will come again.
            return self._handlers.reinstall(process, number)
        self._handlers.at_delivery(process, number)
        return None

    def at_end(self, thread: int) -> None:
        self._handlers.at_end(thread)
        self._self_reading.forget(thread)

    def before_report(self) -> None:
        if self._findings and self._findings.crashes:
            self._report.add_findings(self._findings.crashes, self._machine())
        if warning := self._coverage.warning():
            self._report.warn(warning)

    def code_at(self, process: Process, address: int, size: int) -> bytes:
        if code := self._coverage.code_at(process, address):
            return code.unmarked_bytes(address, size)
        return process.read(address, size)

    def machine(self, process: Process) -> Machine:
        return self._machine()

    def _machine(self) -> Machine:
        from cpugate.advice.machine import machine_of

        return machine_of(self._target.replace(is_host=False))

    def _at_exec(self, process: Process) -> Routine:
        self._self_reading.forget(process.thread)
        self._handlers.at_exec(process)
        program = os.readlink(process.file("exe"))
        if not is_64_bit(ptrace.registers(process.thread)):
            self._report.warn(f"{program} is a 32-bit program, and runs on the real CPU")
            return
        for mapping in process.mappings():  # the program, and the system's loader
            source = str(process.file("exe")) if mapping.name == program else ""
            if mapping.name != "[stack]":
                self._coverage.cover(process, mapping, source)
        questions.limit_auxiliary_vector(process, self._target)
        if self._faults_on_cpuid:
            yield  # the return from exec
            yield from questions.start_faulting_on_cpuid(process)

    def _at_system_call(self, process: Process) -> Routine | None:
        registers = ptrace.registers(process.thread)
        name = X86_64.name_in(registers)
        arguments = [registers[place] for place in X86_64.arguments]
        if name.startswith("open"):
            return questions.redirect_cpuinfo(process, registers, self._cpuinfo_path)
        if name == "mmap":
            return self._at_mmap(process, flags=arguments[3], descriptor=arguments[4] & 0xFFFFFFFF)
        if name.endswith("mprotect"):
            return self._at_mprotect(process, range(arguments[0], arguments[0] + arguments[1]))
        if name == "rt_sigaction":
            self._handlers.at_sigaction(process, arguments[0] & 0xFFFFFFFF, arguments[1])
        elif name == "pkey_alloc" and "pku" not in self._target.features:
            # The kernel goes by the real CPU, and a program that gets a key goes on to use it.
            refuse_call(process, errno.ENOSPC)
        elif name == "prctl" and arguments[1] == 0 and os.geteuid() != 0:
            # Only root can read the memory of a process that may not dump its core.
            registers[X86_64.arguments[1]] = 1
            ptrace.set_registers(process.thread, registers)
        elif name.startswith("exit") and self._findings:
            self._findings.at_exit(process)
            is_success = arguments[0] & 0xFF == 0
            if is_success and self._findings.crashes and process.pid == self._command:
                registers[X86_64.arguments[0]] = FINDINGS_EXIT_CODE
                ptrace.set_registers(process.thread, registers)
        return None

    def _at_mmap(self, process: Process, flags: int, descriptor: int) -> Routine:
        if flags & mmap.MAP_ANONYMOUS:
            self._coverage.note_generated_code(process)
            return
        yield
        address = result_of_call(process)
        if address >= 0 and (mapping := process.mapping_at(address)):
            self._coverage.cover(process, mapping, str(process.file(f"fd/{descriptor}")))

    def _at_mprotect(self, process: Process, addresses: range) -> Routine:
        mapping = process.mapping_at(addresses.start)
        if mapping and not mapping.name:  # a JIT's, which may do this all the time
            self._coverage.note_generated_code(process)
            return
        yield
        for mapping in process.mappings():
            if _overlaps(mapping, addresses) and mapping.name != "[stack]":
                self._coverage.cover(process, mapping)

    def _settles(self, process: Process, number: int) -> bool:
        """Whether the fault was ours, and the thread can go on."""
        registers = ptrace.registers(process.thread)
        if not is_64_bit(registers):
            return False
        if questions.answer(process, registers, number, self._cpu):
            return True
        return number == signal.SIGILL and self._passes_mark(process, registers)

    def _passes_mark(self, process: Process, registers: list[int]) -> bool:
        address = registers[RIP]
        code = self._coverage.code_at(process, address)
        if code is None:
            return False
        index = code.sites.index_of(code.mapping.offset_of(address))
        mark = process.read(address, 1)[0]
        is_marked_read = self._self_reading.is_marked_read(code, address)
        if is_marked_read and mark == READER:
            self._self_reading.at_marked_read(code, registers)
            return True
        instruction = code.unmarked_bytes(address, _LONGEST_INSTRUCTION)
        if index is None or mark != code.sites.marks[index]:
            # Another thread may have taken a mark away meanwhile, unless this CPU lacks it too.
            was_marked = is_marked_read or index is not None
            return was_marked and not findings.missing_from(instruction, hardware_host())
        if mark == READER:
            self._self_reading.enter(code, index)
            return True
        missing = findings.missing_from(instruction, self._target)
        if gap := findings.unplaced(missing, code):
            self._coverage.note_gap(gap)
            code.unmark(range(index, index + 1))
            return True
        if self._findings is None:
            return False
        if self._is_probe(process, code.mapping):
            self._findings.add_probe(code, index)
            return False
        self._findings.add(code, index, missing)
        return True

    def _is_probe(self, process: Process, mapping: Mapping) -> bool:
        """A file that tries an instruction under its own handler must see it fail."""
        handler = self._handlers.probing_handler(process)
        return handler is not None and mapping.start <= handler < mapping.end


def _overlaps(mapping: Mapping, addresses: range) -> bool:
    return mapping.start < addresses.stop and addresses.start < mapping.end
