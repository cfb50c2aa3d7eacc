"""Following control flow through an image, within a budget."""

from __future__ import annotations

import re
from typing import NamedTuple

from cpugate.audit.image import Callee, Image
from cpugate.audit.machine import Block, Flow, Machine

MAX_FUNCTION_BLOCKS = 20_000
_BLOCK_BYTES, _WINDOW_BYTES = 256, 2048
_FAILS = re.compile(
    r"abort|_+(stack_chk_fail|assert\w*|cxa_(re)?throw|Unwind_Resume|CxxThrowException)"
    r"|_ZSt\d+(__throw_|terminate).*"
)
_ENDS = re.compile(r"_?(exit|Exit|quick_exit|(sig)?longjmp)|__longjmp_chk|ExitProcess|pthread_exit")
# A NULL or negative result of these is a failure, and never news of the CPU.
_MAY_FAIL = re.compile(r"_?Py(?!Err_)[A-Z_]\w+|(m|c|re)alloc")
_UNKNOWN = Block(0, Flow.RETURN, {}, [])


class Node(NamedTuple):
    block: Block
    successors: tuple[int, ...]
    callee: Callee = 0
    leaves: bool = False  # for the caller, or for somewhere unknown


Graph = dict[int, Node]


class Program:
    def __init__(self, image: Image, machine: Machine, is_executable: bool) -> None:
        self.image, self.machine, self.is_executable = image, machine, is_executable
        self.budget = 0  # blocks that may yet be visited: a count, since a clock would vary
        self._blocks: dict[int, Block] = {}
        self._stubs: dict[int, Callee] = {}
        self._window, self._window_start = b"", 0

    def block(self, address: int) -> Block:
        found = self._blocks.get(address)
        if found is None:
            code = self._code(address)
            found = self._blocks[address] = self.machine.block(code, address) if code else _UNKNOWN
        return found

    def _code(self, address: int) -> bytes:
        # The next block nearly always lies close after the last.
        at = address - self._window_start
        if not 0 <= at <= len(self._window) - _BLOCK_BYTES:
            self._window = self.image.read(
                address, min(_WINDOW_BYTES, self.image.code_left(address))
            )
            self._window_start, at = address, 0
        return self._window[at : at + _BLOCK_BYTES]

    def instruction(self, address: int) -> str:
        return self.machine.text(self._code(address), address)

    def functions_taken(self, address: int) -> list[int]:
        """The addresses in the code that a block takes, and does not read as data."""
        return [
            taken
            for taken in self.block(address).references
            if self.image.code_left(taken)
            and self.machine.passes_on(self._code(address), address, taken)
        ]

    def callee(self, block: Block) -> Callee:
        """Where a call or a jump arrives, past any stub of the linker; 0 if that is not known."""
        if not block.target:
            return self._bound(block.slot)
        if block.target not in self._stubs:
            first = self.block(block.target)
            is_stub = first.flow is Flow.JUMP and first.slot and first.end - block.target <= 24
            self._stubs[block.target] = self._bound(first.slot) if is_stub else block.target
        return self._stubs[block.target]

    def _bound(self, slot: int) -> Callee:
        return self.image.pointer(slot) if slot and self.image.is_linkage(slot) else 0

    def graph(self, start: int, *, assume_success: bool = False) -> Graph:
        """The blocks of the function at `start`. Past the budget, paths just leave."""
        bounds = self.image.function_at(start)
        graph: Graph = {}
        pending, referred_to = [start], set[int]()
        while pending:
            address = pending.pop()
            if address in graph:
                continue
            self.budget -= 1
            if self.budget < 0 or len(graph) > MAX_FUNCTION_BLOCKS:
                graph[address] = Node(_UNKNOWN, (), leaves=True)
                continue
            block = self.block(address)
            node = self._node(block, bounds, assume_success)
            referred_to.update(block.references)
            if block.flow is Flow.CALL and block.end in referred_to:
                node = node._replace(successors=(), leaves=True)  # data follows: it never returns
            graph[address] = node
            pending += node.successors
        return graph

    def _node(self, block: Block, bounds: range | None, assume_success: bool) -> Node:
        flow = block.flow
        if flow is Flow.BRANCH:
            return Node(block, (block.target, block.end))
        if flow is Flow.NEXT:
            return Node(block, (block.end,))
        if flow is Flow.JUMP and bounds and block.target in bounds:
            return Node(block, (block.target,))
        if flow in (Flow.RETURN, Flow.TRAP):
            # Without bounds, a trap may be in the next function, after a call that never returns.
            return Node(block, (), leaves=flow is Flow.RETURN or not bounds)
        callee = self.callee(block)
        if isinstance(callee, str) and _FAILS.fullmatch(callee):
            return Node(block, (), callee)
        if flow is Flow.JUMP:
            if callee and callee == block.target and not self._is_function(block.target, bounds):
                return Node(block, (block.target,))
            return Node(block, (), callee, leaves=True)
        if isinstance(callee, str):
            if _ENDS.fullmatch(callee):
                return Node(block, (), callee, leaves=True)
            if assume_success and _MAY_FAIL.fullmatch(callee):
                after = self.machine.on_success(self._code(block.end), block.end)
                return Node(block, (after or block.end,), callee)
        # A callee that never returns may have failed, or in a program, done the work and exited.
        is_last = bounds and block.end == bounds.stop
        if is_last or (self.is_executable and isinstance(callee, int) and self._stays(callee)):
            return Node(block, (), callee, leaves=True)
        return Node(block, (block.end,), callee)

    def _is_function(self, target: int, origin: range | None) -> bool:
        """Whether a jump out of `origin` is a tail call."""
        if listed := self.image.function_at(target):
            return listed.start == target
        # Without an unwind table, only its alignment tells a function from a label.
        return bool(origin) or target % 16 == 0

    def _stays(self, function: int) -> bool:
        """Whether a function has no way back to its caller."""
        bounds, address = self.image.function_at(function), function
        while bounds and address in bounds and self.budget > 0:
            self.budget -= 1
            block = self.block(address)
            is_tail_call = block.flow is Flow.JUMP and block.target not in bounds
            if is_tail_call or block.flow is Flow.RETURN:
                return False
            address = block.end
        return bool(bounds)
