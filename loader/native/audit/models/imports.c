#include "models/imports.h"

#include "models/libc.h"
#include "models/questions.h"
#include "models/runtimes.h"
#include "policy/checks.h"
#include "policy/leaks.h"
#include "solver/escape.h"
#include "solver/globals.h"
#include "solver/memory.h"
#include "solver/unseen_stores.h"

void escape_arguments(ImportCall *call, int level) {
    note_foreign_arguments(call->solver, call->state);
    /* How many arguments it takes is not known, so every register that may hold one counts. */
    level = level_of_possible_leftover(call->state, level);
    for (int index = 0; index < call->solver->convention->argument_count; index++) {
        Value value = call_argument(call, index);
        escape(call->solver, call->state, value,
               is_known(value) ? level : min_int(level, LEVEL_INDIRECT));
    }
    escape_locals_among_stack_arguments(call->solver, call->state);
}

/* The system's, with results that have nothing to do with the CPU. Those that it writes to the
 * caller's locals, as `sscanf` does, must not be mistaken for what was read from the heap. */
static void model_plain(ImportCall *call) {
    escape_arguments(call, LEVEL_INDIRECT);
    for (int index = 0; index < call->solver->convention->argument_count; index++) {
        Value local = call_argument(call, index);
        if (local.space == SPACE_STACK &&
            !find_word(call->state, key_of(local.space, local.bits))) {
            local.bits &= ~(u64)7;
            overwrite(call->solver, call->state, local, 8, call->result.source);
        }
    }
}

/* Compares two strings, or searches one for the other. */
static void model_matches_name(ImportCall *call) {
    if (may_be_name_of_feature(call, 0) || may_be_name_of_feature(call, 1)) {
        raise_source(&call->result, call->solver->checks.untracked_source);
    }
    model_plain(call);
}

/* NULL or a negative number means that it failed, which is unlikely. */
static void model_may_fail(ImportCall *call) {
    model_plain(call);
    call->result.hints = HINT_LIKELY;
}

/* What it returns, and what it writes to the caller's locals, is from `source`. */
static void call_unmodelled(ImportCall *call, Source source) {
    escape_arguments(call, level_of_foreign_arguments(call->solver, call->state));
    call->result = unknown(source);
    for (int index = 0; index < call->solver->convention->argument_count; index++) {
        Value value = call_argument(call, index);
        if (value.space == SPACE_STACK) {
            overwrite(call->solver, call->state, value, FOREIGN_OUTPUT_BYTES, source);
        }
    }
    /* If it never returns, the code after the call belongs to another path. */
    if (call->site == CALL_BEFORE_JOIN) {
        lower_level(call->state, LEVEL_PRESUMED, CAUSE_ELSEWHERE, NO_BLOCK);
    }
}

/* Another library's, whose result may be a check. */
static void model_foreign(ImportCall *call) {
    if (call->solver->checks.others_may_ask) {
        call_unmodelled(call, FROM_ELSEWHERE);
    } else {
        model_plain(call);
    }
}

/* It tells of the CPU, in a way that is not modelled. */
static void model_tells_of_cpu(ImportCall *call) {
    /* Its first argument may be where it writes the answer. */
    if (call_argument(call, 0).space != SPACE_STACK) {
        note_leak(call->solver);
    }
    call_unmodelled(call, FROM_CPU);
}

/* The same, where the audit of that library has found what it returns. */
static void model_replies(ImportCall *call) {
    escape_arguments(call, level_of_foreign_arguments(call->solver, call->state));
    u64 import = (u64)(call->import - call->solver->program->imports.items);
    Value first = call_argument(call, 0);
    call->result =
        ask_library(call->solver, import, is_number(first) ? first : int_argument(call, 0));
}

const ImportModel IMPORT_MODELS[] = {
    {.name = "plain", .run = model_plain},
    {.name = "matches_name", .run = model_matches_name},
    {.name = "may_fail", .run = model_may_fail},
    {.name = "foreign", .run = model_foreign},
    {.name = "tells_of_cpu", .run = model_tells_of_cpu, .asks = true},
    {.name = "replies", .run = model_replies, .asks = true},
    {.name = "never_returns", .run = NULL},

    {.name = "getauxval", .run = model_getauxval, .asks = true, .tells_page_size = true},
    {.name = "elf_aux_info", .run = model_elf_aux_info, .asks = true},
    {.name = "sysctlbyname", .run = model_sysctlbyname, .asks = true},
    {.name = "processor_feature", .run = model_processor_feature, .asks = true},

    {.name = "sysconf", .run = model_sysconf, .tells_page_size = true},
    {.name = "getpagesize", .run = model_getpagesize, .tells_page_size = true},

    {.name = "getenv", .run = model_getenv},
    {.name = "no_effect", .run = model_no_effect},
    {.name = "once", .run = model_once},
    {.name = "windows_once", .run = model_windows_once},
    {.name = "guard_acquire", .run = model_guard_acquire},
    {.name = "guard_release", .run = model_guard_release},
    {.name = "get_specific", .run = model_get_specific},
    {.name = "set_specific", .run = model_set_specific},
    {.name = "atexit", .run = model_atexit},
    {.name = "pthread_create", .run = model_pthread_create},
    {.name = "pthread_join", .run = model_pthread_join},
    {.name = "openmp_region", .run = model_openmp_region},
    {.name = "signal", .run = model_signal},
    {.name = "setjmp", .run = model_setjmp},
    {.name = "memset", .run = model_memset},
    {.name = "memcpy", .run = model_memcpy},
    {.name = "memcmp", .run = model_memcmp},
    {.name = "strcmp", .run = model_strcmp},
    {.name = "strncmp", .run = model_strncmp},
    {.name = "malloc", .run = model_malloc},
    {.name = "start_main", .run = model_start_main},

    {.name = "register_functions", .run = model_register_functions},
    {.name = "define_module", .run = model_define_module},
};

const size_t IMPORT_MODEL_COUNT = COUNT_OF(IMPORT_MODELS);

Import import_with_model(u8 model) {
    return (Import){
        .model = model,
        .asks = IMPORT_MODELS[model].asks,
        .tells_page_size = IMPORT_MODELS[model].tells_page_size,
        .never_returns = IMPORT_MODELS[model].run == NULL,
    };
}

bool call_import(Solver *solver, State *state, const Import *import, CallSite site) {
    if (import->never_returns) {
        return false;
    }
    ImportCall call = {
        .solver = solver,
        .state = state,
        .import = import,
        .site = site,
        .result = result_of_system_call(solver),
        .returns = true,
    };
    mark_stores_as_past_call(state); /* but not those of a callback that the model follows */
    IMPORT_MODELS[import->model].run(&call);
    if (call.returns) {
        return_from_call(solver, state, call.result);
    }
    return call.returns;
}

const Import *import_at(const Program *program, Value address) {
    u64 index = object_of(address);
    return index < program->imports.count ? &program->imports.items[index] : NULL;
}

Value imported_variable(Solver *solver, Value address, int size) {
    const Import *import = import_at(solver->program, address);
    if (!import) {
        return unknown(FROM_MEMORY);
    }
    const ImportModel *model = &IMPORT_MODELS[import->model];
    bool may_have_changed = import->is_pointed_into || solver->models.has_set_foreign_flag;
    if (model->run == model_replies && !may_have_changed) {
        add_reader(solver, &solver->models.foreign_flag_readers);
        return ask_variable(solver, object_of(address), offset_in_object(address.bits), size);
    }
    if (model->asks) {
        return unknown(FROM_CPU);
    }
    bool may_be_check = model->run == model_foreign && solver->checks.others_may_ask;
    return unknown(may_be_check ? FROM_ELSEWHERE : FROM_MEMORY);
}

void lose_track_of_import(Solver *solver, Value address) {
    const Import *import = import_at(solver->program, address);
    if (import && IMPORT_MODELS[import->model].run == model_replies) {
        note_leak(solver); /* the address may as well be read through */
        solver->models.has_set_foreign_flag = true;
        wake_readers(solver, &solver->models.foreign_flag_readers);
    }
}
