/* The memory that a plugin's builds share. It belongs to the process and not to an interpreter,
 * as the builds themselves do. */
#include "native.h"

#ifdef _WIN32
#include <windows.h>
static SRWLOCK lock = SRWLOCK_INIT;
#define LOCK() AcquireSRWLockExclusive(&lock)
#define UNLOCK() ReleaseSRWLockExclusive(&lock)
#else
#include <pthread.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
#define LOCK() pthread_mutex_lock(&lock)
#define UNLOCK() pthread_mutex_unlock(&lock)
#endif

/* That of the widest vector that a build may keep there. */
#define ALIGNMENT ((size_t)64)

/* The state follows the plugin's name, in the same allocation. */
typedef struct Block {
    struct Block *next;
    void *state;
    size_t size;
    char plugin[];
} Block;

static Block *blocks;

static Block *find_block(const char *plugin) {
    Block *block = blocks;
    while (block && strcmp(block->plugin, plugin)) {
        block = block->next;
    }
    return block;
}

static Block *new_block(const char *plugin, size_t size) {
    size_t header = sizeof(Block) + strlen(plugin) + 1;
    if (size > (size_t)PY_SSIZE_T_MAX - header - ALIGNMENT) {
        return NULL;
    }
    Block *block = calloc(1, header + ALIGNMENT + size);
    if (!block) {
        return NULL;
    }
    char *after_header = (char *)block + header;
    size_t padding = ALIGNMENT - (uintptr_t)after_header % ALIGNMENT;
    block->state = after_header + padding;
    block->size = size;
    strcpy(block->plugin, plugin);
    return block;
}

void *shared_state_of(const char *plugin, size_t size, Initialiser initialise,
                      cpugate_registry *registry) {
    int status = CPUGATE_OK;
    LOCK();
    Block *block = find_block(plugin);
    if (!block) {
        block = new_block(plugin, size);
        if (block && initialise) {
            status = initialise(registry, block->state);
        }
        if (block && status == CPUGATE_OK) {
            block->next = blocks;
            blocks = block;
        }
    }
    UNLOCK();

    if (!block) {
        PyErr_Format(PyExc_OSError, "there is no memory for its %zu bytes of shared state", size);
        return NULL;
    }
    if (status != CPUGATE_OK) {
        free(block);
        PyErr_Format(PyExc_OSError, "its shared state can't be initialised: %.511s",
                     registry->message);
        return NULL;
    }
    if (size == 0 && block->size) {
        PyErr_SetString(PyExc_OSError, "it asks for shared state of two types, and has only one");
        return NULL;
    }
    if (block->size != size) {
        PyErr_Format(PyExc_OSError, "its shared state has %zu bytes, and another build's has %zu",
                     size, block->size);
        return NULL;
    }
    return block->state;
}
