/*
 * Reports what the real loader and kernel do, a line for each argument.
 *
 *   probe load NAME...        the identity of the library that dlopen gives
 *   probe file NAME...        the file behind it
 *   probe open PATH...        allowed, denied or absent
 *   probe make MAJOR:MINOR... the same, through a node that it makes itself
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static const char *load(const char *name)
{
	void *library = dlopen(name, RTLD_NOW);
	const char *(*identity)(void);
	struct link_map *map;

	if (!library) {
		fprintf(stderr, "%s\n", dlerror());
		return "absent";
	}
	identity = (const char *(*)(void))dlsym(library, "identity");
	if (identity)
		return identity();
	dlinfo(library, RTLD_DI_LINKMAP, &map);
	return map->l_name;
}

static const char *file(const char *name)
{
	void *library = dlopen(name, RTLD_NOW);
	struct link_map *map;

	if (!library)
		return "absent";
	dlinfo(library, RTLD_DI_LINKMAP, &map);
	return realpath(map->l_name, NULL);
}

static const char *try_open(const char *path)
{
	/* With no driver behind the node, ENXIO means that the cgroup let it through. */
	if (open(path, O_RDWR) >= 0 || errno == ENXIO || errno == ENODEV)
		return "allowed";
	return errno == EPERM ? "denied" : errno == ENOENT ? "absent" : strerror(errno);
}

static const char *make(const char *numbers)
{
	const char *path = "/dev/made-by-probe";
	unsigned major, minor;

	sscanf(numbers, "%u:%u", &major, &minor);
	unlink(path);
	if (mknod(path, S_IFCHR | 0600, makedev(major, minor)))
		return "cannot-mknod";
	return try_open(path);
}

int main(int argc, char **argv)
{
	for (int i = 2; i < argc; i++)
		switch (argv[1][0]) {
		case 'l': puts(load(argv[i])); break;
		case 'f': puts(file(argv[i])); break;
		case 'o': puts(try_open(argv[i])); break;
		case 'm': puts(make(argv[i])); break;
		}
	return 0;
}
