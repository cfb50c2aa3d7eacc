#include "models/libc.h"

#include "models/questions.h"
#include "policy/page_size.h"
#include "solver/escape.h"
#include "solver/memory.h"

static Value load_byte(ImportCall *call, Value string, u64 offset) {
    return load(call->solver, call->state, plus_offset(string, offset), 1);
}

static Value ask_by_first_argument(ImportCall *call, QuestionKind kind) {
    Value question = int_argument(call, 0);
    return is_number(question) ? ask(call->solver, kind, question.bits) : unknown(FROM_CPU);
}

/* From <elf.h>. Its other entries, such as the size of a signal's stack, tell of no feature. */
static bool is_about_cpu(u64 entry) {
    enum {
        AT_PLATFORM = 15,
        AT_HWCAP = 16,
        AT_HWCAP2 = 26,
        AT_HWCAP3 = 29,
        AT_HWCAP4 = 30
    };
    return entry == AT_PLATFORM || entry == AT_HWCAP || entry == AT_HWCAP2 || entry == AT_HWCAP3 ||
           entry == AT_HWCAP4;
}

void model_getauxval(ImportCall *call) {
    enum {
        AT_PAGESZ = 6
    };
    Value entry = int_argument(call, 0);
    if (!is_number(entry) || is_about_cpu(entry.bits)) {
        call->result = ask_by_first_argument(call, ASK_AUXV);
    } else if (entry.bits == AT_PAGESZ) {
        model_getpagesize(call);
    }
}

void model_getpagesize(ImportCall *call) {
    call->result = page_size_or(call->solver, call->result);
}

void model_sysconf(ImportCall *call) {
    Value name = int_argument(call, 0);
    if (is_number(name) && name.bits == SYSCONF_PAGE_SIZE) {
        model_getpagesize(call);
    }
}

/* elf_aux_info(question, result, size) */
void model_elf_aux_info(ImportCall *call) {
    Value answer = ask_by_first_argument(call, ASK_AUXV);
    store(call->solver, call->state, call_argument(call, 1), 8, answer);
    call->result = number(0);
}

void model_processor_feature(ImportCall *call) {
    call->result = ask_by_first_argument(call, ASK_WINDOWS);
}

/* Says whether all of the string is known. `text` has room for MAX_STRING_BYTES. */
static bool read_string(ImportCall *call, Value string, char *text) {
    for (size_t length = 0; length < MAX_STRING_BYTES; length++) {
        Value letter = load_byte(call, string, length);
        if (!is_number(letter)) {
            return false;
        }
        text[length] = (char)letter.bits;
        if (letter.bits == 0) {
            return true;
        }
    }
    return false;
}

bool may_be_name_of_feature(ImportCall *call, int index) {
    static const char *const EXTENSIONS[] = {"avx",  "bmi",  "dotprod", "fma", "neon",
                                             "simd", "sse3", "sse4",    "sve"};
    Value string = call_argument(call, index);
    if (tells_of_cpu(string) || (is_on_stack(string) && holds_answers(call->state, SPACE_STACK))) {
        return true;
    }
    char text[MAX_STRING_BYTES];
    if (!read_string(call, string, text)) {
        return false;
    }
    for (char *letter = text; *letter; letter++) {
        *letter |= 'a' - 'A'; /* which leaves digits as they are */
    }
    for (size_t extension = 0; extension < COUNT_OF(EXTENSIONS); extension++) {
        if (strstr(text, EXTENSIONS[extension])) {
            return true;
        }
    }
    return false;
}

static Value ask_by_name(ImportCall *call, Value string) {
    char name[MAX_STRING_BYTES];
    if (!read_string(call, string, name)) {
        return unknown(FROM_CPU);
    }
    return ask(call->solver, ASK_SYSCTL, question_of_name(name, strlen(name)));
}

/* sysctlbyname(name, result, pointer to the result's size, ...) */
void model_sysctlbyname(ImportCall *call) {
    Value answer = ask_by_name(call, call_argument(call, 0));
    Value output = call_argument(call, 1);
    Value size = load(call->solver, call->state, call_argument(call, 2), 8);
    if (is_known(answer)) {
        bool is_long = is_number(size) && size.bits == 8;
        store(call->solver, call->state, output, is_long ? 8 : 4, answer);
        call->result = number(0);
    } else {
        bool is_small = is_number(size) && size.bits <= MAX_SYSCTL_RESULT_BYTES;
        overwrite(call->solver, call->state, output, is_small ? size.bits : 8, FROM_CPU);
        call->result = unknown(FROM_CPU);
    }
}

/* Tuning variables are taken to be unset, but not those that a login sets. */
void model_getenv(ImportCall *call) {
    static const char *const OF_LOGIN[] = {"HOME", "LANG",  "LOGNAME", "PATH",
                                           "PWD",  "SHELL", "TERM",    "USER"};
    char name[MAX_STRING_BYTES];
    bool has_name = read_string(call, call_argument(call, 0), name);
    for (size_t index = 0; has_name && index < COUNT_OF(OF_LOGIN); index++) {
        if (strcmp(name, OF_LOGIN[index]) == 0) {
            return;
        }
    }
    call->result = number(0);
}

/* Locks and the like succeed, and change nothing that is modelled. */
void model_no_effect(ImportCall *call) {
    call->result = number(0);
}

/* The call is taken to be the first, so the function in its second argument runs. */
static void run_once(ImportCall *import_call, u64 success) {
    Value function = call_argument(import_call, 1);
    import_call->returns = call(import_call->solver, import_call->state, function, CALL_IN_BLOCK);
    import_call->result = number(success);
}

void model_once(ImportCall *call) {
    run_once(call, 0);
}

void model_windows_once(ImportCall *call) {
    run_once(call, 1);
}

/* A C++ function's static variable is taken not to be initialised yet. */
void model_guard_acquire(ImportCall *call) {
    call->result = number(1);
}

/* But what start-up has initialised stays so, as a registry that constructors add to must. */
void model_guard_release(ImportCall *call) {
    if (call->solver->start_up.is_running) {
        store(call->solver, call->state, call_argument(call, 0), 1, number(1));
    }
}

/* A thread's values are like the heap. */
void model_get_specific(ImportCall *call) {
    raise_source(&call->result, FROM_MEMORY);
}

/* pthread_setspecific(key, value) */
void model_set_specific(ImportCall *call) {
    store(call->solver, call->state, unknown(FROM_MEMORY), 8, call_argument(call, 1));
}

void model_atexit(ImportCall *call) {
    escape(call->solver, call->state, call_argument(call, 0), LEVEL_INDIRECT);
    call->result = number(0);
}

/* A thread's function is called with its data, whatever else the heap holds. */
static void run_thread(ImportCall *call, int function_index) {
    Solver *solver = call->solver;
    Value function = call_argument(call, function_index);
    Value data = call_argument(call, function_index + 1);
    escape_arguments(call, LEVEL_INDIRECT);
    u32 node = function_at(solver->program, function);
    if (node != NO_NODE) {
        set_arguments_to_input(solver, call->state);
        set_argument(solver, call->state, 0, data);
        call_separately(solver, call->state, node);
    }
}

/* pthread_create(thread, attributes, function, data) */
void model_pthread_create(ImportCall *call) {
    run_thread(call, 2);
}

/* pthread_join(thread, where its result goes). That may be an answer, which has then leaked. */
void model_pthread_join(ImportCall *call) {
    Value result = call_argument(call, 1);
    if (result.space == SPACE_STACK) {
        overwrite(call->solver, call->state, result, 8, FROM_MEMORY);
    } else {
        escape(call->solver, call->state, result, LEVEL_INDIRECT);
    }
}

/* GOMP_parallel(function, data, ...) */
void model_openmp_region(ImportCall *call) {
    run_thread(call, 0);
}

/* signal(number, handler), or sigaction(number, new action, old action) */
void model_signal(ImportCall *call) {
    enum {
        SIGILL_NUMBER = 4
    };
    State *state = call->state;
    Value signal = int_argument(call, 0);
    if (is_number(signal) && signal.bits == SIGILL_NUMBER) {
        /* A probe puts its handler in, and afterwards the old one back. */
        bool sets_handler = !is_zero(call_argument(call, 1));
        state->catches_sigill = sets_handler && !state->catches_sigill;
    }
    escape_arguments(call, LEVEL_INDIRECT);
}

void model_setjmp(ImportCall *call) {
    call->state->has_setjmp = true;
}

/* __libc_start_main(main, ...) */
void model_start_main(ImportCall *import_call) {
    Value main_function = call_argument(import_call, 0);
    set_arguments_to_input(import_call->solver, import_call->state);
    call(import_call->solver, import_call->state, main_function, CALL_IN_BLOCK);
    import_call->returns = false;
}

void model_memset(ImportCall *call) {
    Value to = call_argument(call, 0);
    fill_memory(call->solver, call->state, to, call_argument(call, 2), 1, call_argument(call, 1));
    call->result = to;
}

void model_memcpy(ImportCall *call) {
    Value to = call_argument(call, 0);
    copy_memory(call->solver, call->state, to, call_argument(call, 1), call_argument(call, 2), 1);
    call->result = to;
}

static Value compare_bytes(ImportCall *call, Value count, bool stops_at_nul) {
    return compare_memory(call->solver, call->state, call_argument(call, 0), call_argument(call, 1),
                          count, stops_at_nul);
}

void model_memcmp(ImportCall *call) {
    call->result = compare_bytes(call, call_argument(call, 2), false);
}

void model_strcmp(ImportCall *call) {
    call->result = compare_bytes(call, number(MAX_STRING_BYTES), true);
}

void model_strncmp(ImportCall *call) {
    call->result = compare_bytes(call, call_argument(call, 2), true);
}

/* It succeeds. Each allocation gets a range of addresses to itself. */
void model_malloc(ImportCall *call) {
    Models *models = &call->solver->models;
    models->allocations++;
    u64 allocation = models->allocations & low_bits(ALLOCATION_BITS);
    call->result = address_in(SPACE_HEAP, allocation << OFFSET_BITS);
}
