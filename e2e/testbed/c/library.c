/* A shared library that can say which copy it is. */
const char *identity(void) { return IDENTITY; }
