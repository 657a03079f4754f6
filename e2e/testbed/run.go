package testbed

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// Find returns the path of a program that `make deps` installs.
func Find(t T, program string) string {
	t.Helper()
	for _, candidate := range []string{program, "/usr/sbin/" + program, "/sbin/" + program} {
		if found, err := exec.LookPath(candidate); err == nil {
			return found
		}
	}
	Need(t, false, program+"; run `make deps`")
	return ""
}

var workingFolder, _ = os.Getwd()

// Repository is the top of the checkout.
func Repository(t T) string {
	t.Helper()
	for dir := workingFolder; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(dir + "/hooks.d"); err == nil {
			return dir
		}
	}
	t.Fatalf("run this inside the gpu-hook checkout")
	return ""
}

var built sync.Map

// Built returns a program of bin/, up to date unless the machine has no Go.
func Built(t T, name string) string {
	t.Helper()
	build, _ := built.LoadOrStore(name, sync.OnceValue(func() Result {
		if _, err := exec.LookPath("go"); err != nil {
			return Result{}
		}
		return Run("make", "-C", Repository(t), "bin/"+name)
	}))
	build.(func() Result)().OK(t)
	return Repository(t) + "/bin/" + name
}

// Result is how a program ended.
type Result struct {
	Stdout, Stderr string
	Err            error
}

// Command prepares a program that is killed if it hangs.
func Command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(5*time.Minute, cancel)
	command := exec.CommandContext(ctx, program, args...)
	command.WaitDelay = 5 * time.Second
	return command
}

// Run runs a program to its end.
func Run(program string, args ...string) Result { return Finish(Command(program, args...)) }

// Finish runs a prepared program to its end.
func Finish(command *exec.Cmd) Result {
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	return Result{Stdout: strings.TrimSuffix(stdout.String(), "\n"), Stderr: stderr.String(), Err: err}
}

// Output is all that the program printed.
func (r Result) Output() string { return r.Stdout + r.Stderr }

// OK returns the output of a program that has to succeed.
func (r Result) OK(t T) string {
	t.Helper()
	if r.Err != nil {
		t.Fatalf("%v\n%s\n%s", r.Err, r.Stdout, r.Stderr)
	}
	return r.Stdout
}
