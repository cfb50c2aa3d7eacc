"""Following control flow through an image, within a budget."""

from __future__ import annotations

import re
from typing import NamedTuple

from cpugate.audit.image import Callee, Image
from cpugate.audit.machine import Block, Flow, Machine

MAX_FUNCTION_BLOCKS = 20_000
_BLOCK_BYTES = 256
_FAILS = re.compile(
    r"abort|_+(stack_chk_fail|assert\w*|cxa_(re)?throw|Unwind_Resume|CxxThrowException)"
    r"|_ZSt\d+(__throw_|terminate).*"
)
_ENDS = re.compile(r"_?(exit|Exit|quick_exit|(sig)?longjmp)|__longjmp_chk|ExitProcess|pthread_exit")
# A NULL or negative result of these is a failure, and never news of the CPU.
_MAY_FAIL = re.compile(r"_?Py[A-Z_]\w+|(m|c|re)alloc")
_UNKNOWN = Block(0, Flow.RETURN, {}, [])


class Node(NamedTuple):
    block: Block
    successors: tuple[int, ...]
    callee: Callee = 0
    leaves: bool = False  # for the caller, or for somewhere unknown


Graph = dict[int, Node]


class Program:
    def __init__(self, image: Image, machine: Machine) -> None:
        self.image, self.machine = image, machine
        self.budget = 0  # blocks that may yet be visited: a count, since a clock would vary
        self._blocks: dict[int, Block] = {}
        self._stubs: dict[int, Callee] = {}

    def block(self, address: int) -> Block:
        found = self._blocks.get(address)
        if found is None:
            code = self.image.read(address, min(_BLOCK_BYTES, self.image.code_left(address)))
            found = self._blocks[address] = self.machine.block(code, address) if code else _UNKNOWN
        return found

    def instruction(self, address: int) -> str:
        return self.machine.text(self.image.read(address, 16), address)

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
            return Node(block, (), leaves=flow is Flow.RETURN)
        callee = self.callee(block)
        if isinstance(callee, str) and _FAILS.fullmatch(callee):
            return Node(block, (), callee)
        if flow is Flow.JUMP:
            # Without an unwind table, only its alignment tells a function from a label.
            is_function = self.image.is_start(block.target) if bounds else block.target % 16 == 0
            if callee and callee == block.target and not is_function:
                return Node(block, (block.target,))
            return Node(block, (), callee, leaves=True)
        if isinstance(callee, str):
            if _ENDS.fullmatch(callee):
                return Node(block, (), callee, leaves=True)
            if assume_success and _MAY_FAIL.fullmatch(callee):
                return Node(block, (self.block(block.end).on_success or block.end,), callee)
        if bounds and block.end == bounds.stop:
            # The callee never returns. It may have failed, or done all the work and exited.
            return Node(block, (), callee, leaves=True)
        return Node(block, (block.end,), callee)
