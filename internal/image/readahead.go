package image

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"
)

// ReadAhead begins a survey while the host is still being looked at. A wrong
// guess costs time, and changes none of the facts that Survey returns. It takes
// the root's lock, and does nothing if another start has that.
func (r *Root) ReadAhead(likely Wanted) {
	if !r.tryLock() {
		return
	}
	s := r.newSurvey()
	s.readLoader(likely.Arch)
	r.begun, s.free = s, map[*Handle][]string{}

	// The guesses have a budget and errors of their own.
	guess := survey{root: r, handles: s.handles, lookups: maxLookups - maxGuesses, err: s.err}
	try := func(folder string, names ...string) {
		h := guess.open(folder)
		for _, name := range names {
			if h == nil || !guess.spend(1) {
				return
			}
			if found, err := r.child(h, name); err == nil {
				found.Close()
			} else if errors.Is(err, unix.ENOENT) {
				s.free[h] = append(s.free[h], name)
			}
		}
	}
	if folders := guess.place(likely.Arch).CompatFolders(); guess.err == nil {
		s.compatFolders = folders
	}
	for _, folder := range guess.programFolders() {
		if try(folder, likely.Programs...); folder == likely.Home && r.Access(r.top) == Writable {
			break
		}
	}
	for _, folder := range s.ahead {
		try(folder.path, likely.Libraries...)
	}
	try(s.facts.SystemFolder, s.facts.inSystemFolder(likely.Libraries)...)
	for _, containerPath := range likely.Paths {
		try(path.Dir(containerPath), path.Base(containerPath))
	}
}

// maxGuesses take about as long as a look at the host.
const maxGuesses = 200
