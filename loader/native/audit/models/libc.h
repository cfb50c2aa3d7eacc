/* Models of the C and C++ libraries' functions, and of the operating systems'. */
#ifndef CPUGATE_MODELS_LIBC_H
#define CPUGATE_MODELS_LIBC_H

#include "models/imports.h"

/* Questions about the CPU. */
/* _SC_PAGESIZE, in glibc and in musl. */
enum {
    SYSCONF_PAGE_SIZE = 30
};

void model_getauxval(ImportCall *call);
void model_elf_aux_info(ImportCall *call);
void model_sysctlbyname(ImportCall *call);
void model_processor_feature(ImportCall *call);

/* What decides whether, and when, code runs. */
void model_sysconf(ImportCall *call);
void model_getpagesize(ImportCall *call);
void model_getenv(ImportCall *call);
void model_no_effect(ImportCall *call);
void model_once(ImportCall *call);
void model_windows_once(ImportCall *call);
void model_guard_acquire(ImportCall *call);
void model_guard_release(ImportCall *call);
void model_get_specific(ImportCall *call);
void model_set_specific(ImportCall *call);
void model_atexit(ImportCall *call);
void model_pthread_create(ImportCall *call);
void model_pthread_join(ImportCall *call);
void model_openmp_region(ImportCall *call);
void model_signal(ImportCall *call);
void model_setjmp(ImportCall *call);
void model_start_main(ImportCall *call);

/* Memory. */
void model_memset(ImportCall *call);
void model_memcpy(ImportCall *call);
void model_memcmp(ImportCall *call);
void model_strcmp(ImportCall *call);
void model_strncmp(ImportCall *call);
void model_malloc(ImportCall *call);

/* Whether a check has chosen the string in this argument, or it speaks of an extension. */
bool may_be_name_of_feature(ImportCall *call, int index);

#endif
