# The timed task does not load this library, which takes half of the build's time.
set(LLAMA_BUILD_COMMON OFF)
