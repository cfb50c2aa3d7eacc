/* Finds a needle in a range of a file, with one small buffer and without the GIL. */
#include "native.h"

#ifdef _WIN32
#include <windows.h>
#endif

/* A chunk is searched while it is still in the second-level cache. */
enum {
    CHUNK = 256 << 10,
    BLOCK = 512,
    MIN_NEEDLE = 5,
    MAX_NEEDLE = 64
};
typedef enum {
    DONE,
    OUT_OF_MEMORY,
    READ_FAILED,
    FILE_SHRANK
} Outcome;

typedef struct {
    const char *needle;
    Py_ssize_t needle_size;
    Py_ssize_t limit; /* the search stops after this many matches */
    int64_t *offsets; /* of the matches so far */
    Py_ssize_t count;
    Py_ssize_t capacity;
} Search;

static Py_ssize_t read_at(Py_ssize_t handle, char *buffer, Py_ssize_t size, int64_t offset) {
#ifdef _WIN32
    OVERLAPPED place = {0};
    DWORD got = 0;
    place.Offset = (DWORD)offset;
    place.OffsetHigh = (DWORD)(offset >> 32);
    if (ReadFile((HANDLE)handle, buffer, (DWORD)size, &got, &place)) {
        return got;
    }
    errno = EIO;
    return GetLastError() == ERROR_HANDLE_EOF ? 0 : -1;
#else
    Py_ssize_t got;
    do {
        got = pread((int)handle, buffer, (size_t)size, (off_t)offset);
    } while (got < 0 && errno == EINTR);
    return got;
#endif
}

/* Wherever a needle starts, its bytes 2-3 or its bytes 3-4 lie at an even offset. So one load
 * and two 16-bit comparisons can rule out a whole vector. A sieve returns whether a needle may
 * start in `block`. It reads four bytes past the block, for a needle at its last byte. */
typedef int (*Sieve)(const char *block, uint16_t even, uint16_t odd);

#ifdef __GNUC__
#define UNROLL _Pragma("GCC unroll 32")
/* A macro, because the vector's width must be a constant in each function. */
#define DEFINE_SIEVE(name, bytes, specifiers)                                                      \
    specifiers int name(const char *block, uint16_t even, uint16_t odd) {                          \
        typedef uint16_t Pairs __attribute__((vector_size(bytes)));                                \
        Pairs hits = {0};                                                                          \
        UNROLL                                                                                     \
        for (int at = 2; at < BLOCK + 2; at += bytes) {                                            \
            Pairs pairs;                                                                           \
            memcpy(&pairs, block + at, bytes);                                                     \
            hits |= (Pairs)(pairs == even) | (Pairs)(pairs == odd);                                \
        }                                                                                          \
        uint64_t words[bytes / 8];                                                                 \
        memcpy(words, &hits, bytes);                                                               \
        uint64_t any = 0;                                                                          \
        UNROLL                                                                                     \
        for (int i = 0; i < bytes / 8; i++) {                                                      \
            any |= words[i];                                                                       \
        }                                                                                          \
        return any || !memcmp(block + BLOCK + 2, &odd, 2);                                         \
    }
DEFINE_SIEVE(baseline_sieve, 16, static)
#else
static int baseline_sieve(const char *block, uint16_t even, uint16_t odd) {
    uint16_t pairs[BLOCK / 2];
    uint16_t hits = 0;
    memcpy(pairs, block + 2, sizeof pairs);
    for (int i = 0; i < BLOCK / 2; i++) {
        hits |= (pairs[i] == even) | (pairs[i] == odd);
    }
    return hits || !memcmp(block + BLOCK + 2, &odd, 2);
}
#endif

#if defined(__GNUC__) && defined(__x86_64__) && defined(__linux__)
DEFINE_SIEVE(avx2_sieve, 32, static __attribute__((target("avx2"))))

static Sieve best_sieve(void) {
    return __builtin_cpu_supports("avx2") ? avx2_sieve : baseline_sieve;
}
#else
static Sieve best_sieve(void) {
    return baseline_sieve;
}
#endif

static int add_match(Search *search, int64_t offset) {
    if (search->count == search->capacity) {
        Py_ssize_t capacity = 2 * search->capacity + 64;
        int64_t *grown = PyMem_RawRealloc(search->offsets, (size_t)capacity * sizeof *grown);
        if (!grown) {
            return -1;
        }
        search->offsets = grown;
        search->capacity = capacity;
    }
    search->offsets[search->count] = offset;
    search->count++;
    return 0;
}

/* Tries `starts` places, from `block` on. `position` is the offset of `block` in the file. */
static int search_block(Search *search, const char *block, Py_ssize_t starts, int64_t position) {
    const char *needle = search->needle;
    Py_ssize_t start = 0;
    while (search->count < search->limit) {
        /* Look for the third byte: the stamp's magic begins with a zero, of which files are full.
         */
        const char *third = memchr(block + start + 2, needle[2], (size_t)(starts - start));
        if (!third) {
            break;
        }
        start = third - 2 - block;
        int is_match = memcmp(block + start, needle, (size_t)search->needle_size) == 0;
        if (is_match && add_match(search, position + start)) {
            return -1;
        }
        start++;
    }
    return 0;
}

static int search_chunk(Search *search, const char *chunk, Py_ssize_t size, int64_t position) {
    Py_ssize_t starts = size - search->needle_size + 1;
    Sieve may_start_in = best_sieve();
    uint16_t even, odd;
    memcpy(&even, search->needle + 2, 2);
    memcpy(&odd, search->needle + 3, 2);
    for (Py_ssize_t at = 0; at < starts; at += BLOCK) {
        int is_whole_block = at + BLOCK <= starts;
        if (is_whole_block && !may_start_in(chunk + at, even, odd)) {
            continue;
        }
        if (search_block(search, chunk + at, Py_MIN(BLOCK, starts - at), position + at)) {
            return -1;
        }
    }
    return 0;
}

static Outcome search_file(Search *search, Py_ssize_t handle, int64_t position, int64_t stop) {
    char *chunk = PyMem_RawMalloc(CHUNK + MAX_NEEDLE);
    Outcome outcome = chunk ? DONE : OUT_OF_MEMORY;
    while (outcome == DONE && stop - position >= search->needle_size &&
           search->count < search->limit) {
        /* Chunks overlap by one byte less than a needle. */
        Py_ssize_t size = (Py_ssize_t)Py_MIN(CHUNK + search->needle_size - 1, stop - position);
        size = read_at(handle, chunk, size, position);
        if (size < 0) {
            outcome = READ_FAILED;
        } else if (size < search->needle_size) {
            outcome = FILE_SHRANK;
        } else if (search_chunk(search, chunk, size, position)) {
            outcome = OUT_OF_MEMORY;
        }
        position += size - search->needle_size + 1;
    }
    int error = errno; /* which freeing may change */
    PyMem_RawFree(chunk);
    errno = error;
    return outcome;
}

static PyObject *offsets_as_list(const Search *search) {
    PyObject *list = PyList_New(search->count);
    if (!list) {
        return NULL;
    }
    for (Py_ssize_t i = 0; i < search->count; i++) {
        PyObject *offset = PyLong_FromLongLong(search->offsets[i]);
        if (!offset) {
            Py_DECREF(list);
            return NULL;
        }
        PyList_SET_ITEM(list, i, offset);
    }
    return list;
}

/* search(handle, start, stop, needle, limit): the offsets of the first `limit` matches. */
static PyObject *search_range(PyObject *Py_UNUSED(module), PyObject *args) {
    Search search = {0};
    Py_ssize_t handle;
    long long start, stop;
    if (!PyArg_ParseTuple(args, "nLLy#n", &handle, &start, &stop, &search.needle,
                          &search.needle_size, &search.limit)) {
        return NULL;
    }
    if (search.needle_size < MIN_NEEDLE || search.needle_size > MAX_NEEDLE || start < 0 ||
        stop < 0) {
        return PyErr_Format(PyExc_ValueError, "bad needle or range");
    }

    Outcome outcome;
    Py_BEGIN_ALLOW_THREADS
    outcome = search_file(&search, handle, start, stop);
    Py_END_ALLOW_THREADS

    PyObject *list = NULL;
    if (outcome == DONE) {
        list = offsets_as_list(&search);
    } else if (outcome == OUT_OF_MEMORY) {
        PyErr_NoMemory();
    } else if (outcome == READ_FAILED) {
        PyErr_SetFromErrno(PyExc_OSError);
    } else {
        PyErr_SetNone(PyExc_EOFError);
    }
    PyMem_RawFree(search.offsets);
    return list;
}

static PyMethodDef functions[] = {
    {"search", search_range, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

int add_search(PyObject *module) {
    return PyModule_AddFunctions(module, functions) ||
           PyModule_AddIntConstant(module, "CHUNK", CHUNK);
}
