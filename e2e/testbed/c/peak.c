/*
 * peak FILE PROGRAM...: runs the program and writes its peak memory, in KiB, and
 * its time, in nanoseconds, to FILE. It is in C because a child's peak starts
 * at its parent's size.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct rusage usage;
	struct timespec began, ended;
	int status;
	FILE *out;

	if (argc < 3 || !(out = fopen(argv[1], "we")))
		return 2;
	clock_gettime(CLOCK_MONOTONIC, &began);
	if (fork() == 0) {
		execv(argv[2], argv + 2);
		_exit(127);
	}
	wait3(&status, 0, &usage);
	clock_gettime(CLOCK_MONOTONIC, &ended);
	fprintf(out, "%ld %ld", usage.ru_maxrss, (ended.tv_sec - began.tv_sec) * 1000000000L + ended.tv_nsec - began.tv_nsec);
	return status != 0;
}
