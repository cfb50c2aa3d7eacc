/* Every limit and threshold of the audit. python/constants.c exports those that Python applies.
 *
 * Work is bounded by counts and never by a clock, so that a file always gets the same report.
 */
#ifndef CPUGATE_THRESHOLDS_H
#define CPUGATE_THRESHOLDS_H

/* Reading the file. */
enum {
    /* A node's start is kept as an offset of this many bits, so an image spans 4 GiB at most. */
    MAX_SPAN_BITS = 32,
    /* An index has 32 bits, of which an edge gives three to its kind. */
    MAX_ARRAY_ITEMS = 1 << 29,
    /* No instruction lifts to more operations than this. */
    MAX_OPS = 32,
    /* A shorter gap in the unwind table is the padding of the function before it. */
    MIN_UNLISTED_FUNCTION_BYTES = 16,
    /* A new edge is compared with only so many earlier ones: a duplicate merely costs time. */
    DUPLICATE_EDGE_WINDOW = 8,
    /* A linker's stub, with its landing pad and padding, is no larger. */
    MAX_STUB_BYTES = 32,
    /* A linker's stub jumps within so many instructions. */
    MAX_STUB_INSTRUCTIONS = 6,
    /* A stub or a thunk has one block for its jump, and one for where that leads. */
    MAX_STUB_BLOCKS = 2,
    /* Read for one function. An interpreter may jump through one large table from every case. */
    MAX_JUMP_TABLE_ENTRIES = 1 << 16,
    /* With more code than this for each function that can be found, the file may be packed. */
    MAX_CODE_BYTES_PER_FUNCTION = 1 << 20,
};

/* What a path remembers. */
enum {
    /* Words of memory in one state. States are copied at each branch, so they must stay small. */
    MAX_WORDS = 200,
    /* A full state forgets a quarter at once, so that it is not full again at the next store. */
    WORDS_AFTER_EVICTION = MAX_WORDS * 3 / 4,
    /* The nodes that one value may point into. Any further one is taken to have escaped. */
    MAX_POINTEES = 7,
    /* A longer copy or fill would crowd out the state's other words, so its result is unknown. */
    MAX_COPIED_BYTES = 512,
    /* The size that is assumed of a stack object above the outermost frame. */
    OUTER_OBJECT_BYTES = 256,
    /* Stands for an unknown amount of stack. Any will do, as long as the frames stay apart. */
    UNKNOWN_FRAME_BYTES = 4096,
    /* How much of the stack a callee is assumed to read as arguments: eight words. */
    STACK_ARGUMENT_BYTES = 64,
};

/* Models of imports. */
enum {
    /* Strings are read this far. The names of CPUs and features are much shorter. */
    MAX_STRING_BYTES = 128,
    /* What another library is assumed to write through a pointer: CPUID's four registers. */
    FOREIGN_OUTPUT_BYTES = 16,
    /* A larger result of sysctlbyname is no flag, and only its first word is forgotten. */
    MAX_SYSCTL_RESULT_BYTES = 64,
    /* A Python module has a dozen slots at most, and a damaged list may have no end. */
    MAX_MODULE_SLOTS = 32,
};

/* Distances, in calls, from code that asks the CPU or from a variable that holds an answer. */
enum {
    /* This close, a function is part of the check: it wraps the question, or tests its answer. */
    DISTANCE_PART_OF_CHECK = 1,
    /* This close, a function is still evaluated when the thorough steps have been spent. */
    DISTANCE_WHEN_SHORT_OF_STEPS = 2,
    /* This close, constants may decide a check, so calls are inlined and loops are unrolled. */
    DISTANCE_WORTH_PRECISION = 3,
    /* A table is near a check only through an entry this close, or every vtable would be. */
    DISTANCE_THROUGH_TABLES = 1,
    /* A dispatcher is this close to its kernels: it names them, or what installs them. */
    DISTANCE_FROM_DISPATCHER = 2,
    /* This close to asking for the page size, or to a complaint of it, a function may refuse it. */
    DISTANCE_FROM_PAGE_SIZE = 2,
    /* Code this small only passes a call on, as a PLT entry does, and adds no distance. */
    MAX_FORWARDER_BYTES = 16,
};

/* How closely one function is looked at. */
enum {
    /* Nested inlined calls. Each takes a frame of the engine's own C stack. */
    MAX_CALL_DEPTH = 24,
    /* A callee this small may be an accessor of a flag, and is cheap to inline. */
    SMALL_CALLEE_BYTES = 200,
    /* A part of a check this small only looks an answer up, and is inlined however often. */
    MAX_ACCESSOR_BYTES = 64,
    /* A function that looks a feature up, or sets one, is no larger. */
    MAX_LOOK_UP_BYTES = 1024,
    /* An initialiser this small is cheap to run in order, even if it seems to bear on nothing. */
    SMALL_INITIALISER_BYTES = 256,
    /* What all inlined calls of one function may cost, if it is merely small. */
    INLINE_STEPS_IF_SMALL = 300,
    /* The same, if it is near a check or is given an answer. */
    INLINE_STEPS_IF_NEAR_CHECK = 30000,
    /* The same, if it is part of a check: detection code can be long, and is called often. */
    INLINE_STEPS_IF_PART_OF_CHECK = 400000,
    /* Turns of a loop that are followed one by one: enough for a table of kernels or features. */
    MAX_UNROLLED_TURNS = 300,
    /* A call that has cost this much unrolls no more, since nested loops multiply their turns. */
    MAX_UNROLLED_STEPS = 50000,
    /* Blocks that are read on the untaken side of a check. Setting a flag takes only a few. */
    MAX_UNTAKEN_BLOCKS = 4,
    /* After so many evaluations, a new address among a function's arguments causes no more. */
    MAX_EVALUATIONS_WITH_ADDRESSES = 2,
    /* Control-flow graphs are dropped, and built again on demand, once they take this much. */
    MAX_CACHED_GRAPH_BYTES = 48 << 20,
};

/* Answers that are kept in fields, or returned to other files. */
enum {
    /* What the survey may cost. An answer that it misses is taken to have leaked. */
    SURVEY_STEPS = 400000,
    /* The same for one function: enough for any detection of features, but not for one of caches.
     */
    SURVEY_STEPS_FROM_ONE_ROOT = 100000,
    /* Through so many functions or variables, an answer is followed from the code that asks. */
    SURVEY_ROUNDS = 12,
    /* An export like `has_feature(number)` is asked about each number below this. */
    FEATURE_NUMBERS = 512,
    /* Of an exported variable, so many bytes may hold answers for other files. */
    MAX_EXPORTED_FLAG_BYTES = 1024,
    /* A field with so many bits that depend on the CPU is a mask. A test of a lesser one looks like
     * that of any length or pointer, so its value is not handed on. */
    MIN_FEATURES_OF_MASK = 3,
    /* A function that is given a mask names so many kernels, itself or through its callees. */
    MIN_KERNELS_OF_INSTALLER = 4,
    /* They are looked for along so many edges. A CPU may have an installer's first thousands. */
    MAX_EDGES_OF_INSTALLER = 16384,
    /* No system maps its first page, so a load from below this is through a NULL pointer. */
    UNMAPPED_BYTES = 4096,
    /* So many operations after a load show what its value is for. */
    MAX_OPS_OF_TRAIL = 64,
    /* So many blocks are searched for a kernel, on each side of a branch. */
    MAX_BLOCKS_OF_SIDE = 64,
};

/* The budget of one evaluation. A step is about the time of one operation. */
enum {
    /* Evaluation stops after so many steps, and STEPS_FOR_EACH_BYTE more for each byte of code. */
    STEPS = 20000000,
    /* A large file has more functions to visit at least once. */
    STEPS_FOR_EACH_BYTE = 40,
    /* Callees are inlined only within the budget divided by this, so that the rest can finish. */
    INLINING_BUDGET_DIVISOR = 2,
    /* After so many, only what is near a check or on a way to a use is evaluated. */
    THOROUGH_STEPS = 2000000,
    /* After so many times as many, only what is on a direct way to a use, if none is a need yet. */
    NEAR_CHECK_STEPS_FACTOR = 3,
    /* After so many times as many, only dispatchers, and what asks the CPU itself. */
    SKIM_ALL_STEPS_FACTOR = 6,
    /* Dispatchers then get as many more steps as the budget divided by this. */
    DISPATCHER_BUDGET_DIVISOR = 100,
    /* A function that costs more, with its inlined callees, is skimmed so as not to starve others.
     */
    MAX_STEPS_FROM_ONE_ROOT = 2000000,
    /* The same once the thorough steps have been spent. */
    MAX_STEPS_FROM_LATE_ROOT = 400000,
    /* The same at load, where one function may make thousands of checks to fill its tables. */
    MAX_STEPS_AT_LOAD = 6000000,
    /* A function with more paths waiting at once is skimmed too. Each state takes 10 KB. */
    MAX_LIVE_STATES = 4096,
    /* What it costs to look through a function's blocks: one step for so many. */
    SCANNED_BLOCKS_PER_STEP = 16,
    /* Finding post-dominators can take quadratic time, and is given up after so many moves a block.
     */
    MAX_POST_DOMINATOR_MOVES = 256,
    /* What it costs to pass a state on to a block. */
    STEPS_PER_BLOCK = 8,
    /* What it costs to join two states: one step for so many of their words. */
    JOINED_WORDS_PER_STEP = 4,
    /* What it costs to build a control-flow graph: one step for so many of its bytes. */
    GRAPH_BYTES_PER_STEP = 32,
};

/* The statistics that find a compiler's baseline (baseline.py), and entry points (roots.py). */
enum {
    /* Of the functions with an operation, so many must have its newer form. Assembly may not. */
    BASELINE_NEWER_PERCENT = 80,
    /* A feature is common in so many functions. Fewer may be a set of kernels. */
    BASELINE_MIN_WITNESSES = 8,
    /* Kernels lie together, so the functions are split by address into so many parts. */
    BASELINE_PARTS = 16,
    /* A feature is spread if it shows in more parts than this, which one cluster does not. */
    BASELINE_SPREAD_PARTS = BASELINE_PARTS / 4,
    /* With no older form to compare it with, a feature must show in more parts than this. */
    BASELINE_EVERYWHERE_PARTS = BASELINE_PARTS / 2,
    /* Among fewer functions, a handful of variants would seem to be everywhere. */
    BASELINE_MIN_FUNCTIONS = 128,
    /* So many ordinary functions past no sign of a check may be the project's own code, beside a
     * prebuilt runtime. Kernels that a flag in the heap picks can be as many, so start-up must
     * reach the feature too, or they must be so many percent of those with the operation. */
    BASELINE_MIN_UNCHECKED = 32,
    BASELINE_UNCHECKED_PERCENT = 50,
    /* With so much of its bytes in vector instructions, a function may be a kernel. */
    DENSE_PERCENT = 30,
    /* A source that is compiled once for each CPU leaves its copies within so many functions. */
    BASELINE_VARIANT_DISTANCE = 32,
    /* A `main` this small, which names one function, only hands that to its language's runtime. */
    MAX_LAUNCHER_BYTES = 64,
    /* A file that exports so many of its dispatchers' kernels has made no effort to hide any. */
    MANY_EXPORTED_KERNELS = 8,
};

#endif
