/*
 * peak FILE PROGRAM...: runs the program and writes its peak memory, in KiB, to
 * FILE. It is in C because a child's peak starts at its parent's size.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct rusage usage;
	int status;
	FILE *out;

	if (argc < 3 || !(out = fopen(argv[1], "we")))
		return 2;
	if (fork() == 0) {
		execv(argv[2], argv + 2);
		_exit(127);
	}
	wait3(&status, 0, &usage);
	fprintf(out, "%ld", usage.ru_maxrss);
	return status != 0;
}
