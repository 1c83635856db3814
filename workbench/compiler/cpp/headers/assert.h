// <assert.h> for NVRTC, where assert is built in. NDEBUG may have been defined since.
#ifdef NDEBUG
#undef assert
#define assert(condition) ((void)0)
#endif
