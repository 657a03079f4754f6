package main

import (
	"fmt"
	"io"
	"log/syslog"
	"os"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/inode"
)

// openLog sends the log to a file or, with --debug alone, to standard error.
func openLog(path string, debug bool) error {
	logrus.SetFormatter(&logrus.TextFormatter{DisableColors: true, TimestampFormat: "2006-01-02T15:04:05.000000Z07:00"})
	logrus.SetOutput(io.Discard)
	if debug {
		logrus.SetLevel(logrus.DebugLevel)
		logrus.SetOutput(os.Stderr)
	}
	if path == "" {
		return nil
	}
	// O_NOFOLLOW, because root may be told to log into a folder such as /tmp.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return fmt.Errorf("%w; correct --log", err)
	}
	logrus.SetOutput(file)
	return nil
}

// reportFailure prints the one line of a failure.
func reportFailure(err error) {
	if logrus.StandardLogger().Out == os.Stderr {
		logrus.SetOutput(io.Discard)
	}
	logrus.Error(err)
	printFailure(os.Stderr, err)
}

func printFailure(w io.Writer, err error) { fmt.Fprintln(w, "gpu-hook:", printable(err.Error())) }

// systemLog copies warnings and errors to syslog, and so to the journal. A
// runtime drops a hook's output on success, and crun on failure too.
type systemLog struct{ container string }

func (systemLog) Levels() []logrus.Level { return []logrus.Level{logrus.ErrorLevel, logrus.WarnLevel} }

// Fire connects only now, so that a quiet start pays nothing.
func (l systemLog) Fire(entry *logrus.Entry) error {
	priority := syslog.LOG_ERR
	if entry.Level == logrus.WarnLevel {
		priority = syslog.LOG_WARNING
	}
	onHost(func() {
		if writer, err := syslog.New(priority|syslog.LOG_DAEMON, "gpu-hook"); err == nil {
			defer writer.Close()
			fmt.Fprint(writer, printable("container "+l.container+": "+entry.Message))
		}
	})
	return nil // a host need not run a logger
}

// showToCaller also prints a hook's failure on the caller's own standard error, where
// the caller has thrown ours away. crun and Podman do, and report only a status.
func showToCaller(err error) error {
	if err == nil {
		return nil
	}
	if ours, statErr := inode.Of(unix.Stderr); statErr == nil && ours.Is(unix.S_IFCHR) && ours.Major == 1 && ours.Minor == 3 {
		const flags = os.O_WRONLY | os.O_APPEND | unix.O_NONBLOCK | unix.O_NOCTTY
		onHost(func() {
			if theirs, openErr := os.OpenFile(fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), flags, 0); openErr == nil {
				printFailure(theirs, err)
				theirs.Close()
			}
		})
	}
	return err
}
