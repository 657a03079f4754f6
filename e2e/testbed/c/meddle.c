/*
 * meddle STEP SCRIPT PROGRAM...: runs the program, stops it before its STEPth
 * system call that changes anything, and runs the shell script with the program's
 * process in $PID. Step 0 means before every one.
 *
 * With NO_REPLACE set, the kernel refuses BPF_F_REPLACE, as those before 5.6 do.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int changes(const struct __ptrace_syscall_info *call)
{
	switch (call->entry.nr) {
	case SYS_openat:
		return (call->entry.args[2] & O_CREAT) != 0;
	case SYS_write:
		return call->entry.args[2] != 8; /* not Go's runtime, waking itself */
	case SYS_mount: case SYS_mkdirat: case SYS_mknodat: case SYS_symlinkat:
	case SYS_renameat: case SYS_renameat2: case SYS_bpf:
		return 1;
	}
	return 0;
}

static void refuse_replace(pid_t thread, const struct __ptrace_syscall_info *call)
{
	enum { ATTACH = 8, FLAGS_AT = 12, REPLACE = 4, UNKNOWN_FLAG = 1 << 30 };
	unsigned long flags = call->entry.args[1] + FLAGS_AT;
	long word;

	if (call->entry.nr == SYS_bpf && call->entry.args[0] == ATTACH && ((word = ptrace(PTRACE_PEEKDATA, thread, flags, 0)) & REPLACE))
		ptrace(PTRACE_POKEDATA, thread, flags, word | UNKNOWN_FLAG);
}

int main(int argc, char **argv)
{
	int wanted = atoi(argv[1]), step = 0, status;
	pid_t program = fork(), thread;
	char number[16];

	if (program == 0) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execv(argv[3], argv + 3);
		_exit(127);
	}
	snprintf(number, sizeof number, "%d", program);
	setenv("PID", number, 1);
	waitpid(program, &status, 0);
	ptrace(PTRACE_SETOPTIONS, program, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
	ptrace(PTRACE_SYSCALL, program, 0, 0);
	while ((thread = waitpid(-1, &status, __WALL)) > 0) {
		struct __ptrace_syscall_info call;
		int signal = WSTOPSIG(status);

		if (!WIFSTOPPED(status)) {
			/* After a kill the container starts all the same, so that it can be looked at. */
			if (thread == program)
				return WIFEXITED(status) ? WEXITSTATUS(status) : 0;
			continue;
		}
		if (signal == (SIGTRAP | 0x80) && ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof call, &call) > 0 && call.op == PTRACE_SYSCALL_INFO_ENTRY) {
			if (getenv("NO_REPLACE"))
				refuse_replace(thread, &call);
			if (changes(&call) && (++step == wanted || wanted == 0) && system(argv[2]) != 0)
				return 99;
		}
		ptrace(PTRACE_SYSCALL, thread, 0, (signal & 0x7f) == SIGTRAP || signal == SIGSTOP ? 0 : signal);
	}
	return argc;
}
