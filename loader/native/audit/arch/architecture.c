#include "arch/architecture.h"

static const Architecture *const ARCHITECTURES[] = {&X86_64, &AARCH64};

const Architecture *architecture_named(const char *name) {
    for (size_t index = 0; index < COUNT_OF(ARCHITECTURES); index++) {
        if (strcmp(ARCHITECTURES[index]->name, name) == 0) {
            return ARCHITECTURES[index];
        }
    }
    return NULL;
}

void free_lift_context(LiftContext *context) {
    free_forms(&context->x86_forms);
    free_encodings(&context->arm_encodings);
}
