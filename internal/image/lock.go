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

// Lock makes containers that share a writable root take turns, so that none
// loses the cache entries of another.
func (r *Root) Lock() error {
	if r.Access(r.top) != Writable {
		return nil
	}
	fd := r.top.FD()
	err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		locked := make(chan error, 1)
		go func() { locked <- unix.Flock(fd, unix.LOCK_EX) }()
		select {
		case err = <-locked:
		case <-time.After(lockPatience):
			return fmt.Errorf("another process has held a lock on %q for %v; stop it, or give this container a root of its own", r.spec.Root.Path, lockPatience)
		}
	}
	if err != nil {
		logrus.Debugf("the root cannot be locked: %v", err)
	}
	return nil
}
