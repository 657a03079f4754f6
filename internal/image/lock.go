package image

import (
	"errors"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
)

// lockPatience is far more than a queue of starts needs. It exists because a
// container that already runs on the root can take the lock too.
const lockPatience = 30 * time.Second

// tryLock reports whether the root is now ours, or needs no lock.
func (r *Root) tryLock() bool {
	if r.Access(r.top) != Writable {
		return true
	}
	err := unix.Flock(r.top.FD(), unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		logrus.Debugf("the root is not locked: %v", err)
	}
	return !errors.Is(err, unix.EWOULDBLOCK)
}

// Lock makes containers that share a writable root take turns, so that none
// loses the cache entries of another. It keeps a lock that ReadAhead took.
func (r *Root) Lock() error {
	if r.tryLock() {
		return nil
	}
	fd, locked := r.top.FD(), make(chan error, 1)
	go func() { locked <- unix.Flock(fd, unix.LOCK_EX) }()
	select {
	case err := <-locked:
		logrus.Debugf("waited for the root's lock: %v", err)
		return nil
	case <-time.After(lockPatience):
		return fmt.Errorf("another process has held a lock on %q for %v; stop it, or give this container a root of its own", r.spec.Root.Path, lockPatience)
	}
}

// Unlock lets other starts go first, and so forgets what was read ahead.
func (r *Root) Unlock() {
	r.begun.close()
	r.begun = nil
	_ = unix.Flock(r.top.FD(), unix.LOCK_UN) // some roots take no lock
}
