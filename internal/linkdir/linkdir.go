// Package linkdir keeps a folder of links to the driver, for software stacks with
// a loader of their own. It trusts the folder's owner, and changes only the
// entries that its record says it made.
package linkdir

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/atomicfile"
)

// Entry is a link, or else a small text file.
type Entry struct {
	Link string `json:"link,omitempty"`
	Text string `json:"text,omitempty"`
}

// Change is one difference between a folder and what it should hold.
type Change struct {
	Name string
	// From or To is zero where the name is absent.
	From, To Entry
}

// Folder is a link folder, which need not exist yet.
type Folder struct {
	path   string
	record record
	lock   *os.File
}

// Open reads a folder as it is.
func Open(path string) (*Folder, error) {
	f := &Folder{path: path}
	return f, f.readRecord()
}

// Lock makes the folder if need be, and waits for any other refresh of it.
func Lock(path string) (*Folder, error) {
	if err := atomicfile.MkdirAll(path); err != nil {
		return nil, fmt.Errorf("make the link folder: %w; name a folder that you may write, or point the link that leads there at one", err)
	}
	lock, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	// Some cluster file systems have no locks; each step is atomic without one.
	_ = unix.Flock(int(lock.Fd()), unix.LOCK_EX)
	f := &Folder{path: path, lock: lock}
	return f, f.readRecord()
}

// Close releases the lock.
func (f *Folder) Close() {
	if f.lock != nil {
		f.lock.Close()
	}
}

// Capabilities are those of the last refresh, or "".
func (f *Folder) Capabilities() string { return f.record.Capabilities }

// foreign is an entry that no refresh can have made.
var foreign = Entry{Link: "?", Text: "?"}

func (f *Folder) read(name string) (Entry, error) {
	const maxText = 256
	path := filepath.Join(f.path, name)
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Entry{}, nil
	case err != nil:
		return Entry{}, err
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := os.Readlink(path)
		return Entry{Link: target}, err
	case info.Mode().IsRegular() && info.Size() > 0 && info.Size() <= maxText:
		text, err := os.ReadFile(path)
		return Entry{Text: string(text)}, err
	}
	return foreign, nil
}

// Compare lists what a refresh would change, in its order: new names first, and
// removals last, so that what a job looks for is always there.
func (f *Folder) Compare(wanted map[string]Entry) ([]Change, error) {
	names := slices.Concat(slices.Collect(maps.Keys(wanted)), slices.Collect(maps.Keys(f.record.Made)))
	slices.Sort(names)
	var added, replaced, last []Change
	for _, name := range slices.Compact(names) {
		current, err := f.read(name)
		if err != nil {
			return nil, err
		}
		change := Change{Name: name, From: current, To: wanted[name]}
		switch ours := slices.Contains(f.record.Made[name], current); {
		case change.From == change.To:
		case current != Entry{} && !ours && change.To == Entry{}:
		case current != Entry{} && !ours:
			return nil, fmt.Errorf("%q was not made by gpu-hook, and is in the way; move it, or name another folder", filepath.Join(f.path, name))
		case change.To.Link == "":
			// The version files say that the folder is fresh, so they wait for the links.
			last = append(last, change)
		case current == Entry{}:
			added = append(added, change)
		default:
			replaced = append(replaced, change)
		}
	}
	return slices.Concat(added, replaced, last), nil
}

// Apply makes the changes that Compare found. It records them first, so that
// after a crash the next refresh still knows its own entries.
func (f *Folder) Apply(changes []Change, capabilities string) error {
	if len(changes) == 0 && capabilities == f.record.Capabilities && !f.record.Unfinished {
		return nil
	}
	f.record.Capabilities, f.record.Unfinished = capabilities, true
	for _, c := range changes {
		f.record.Made[c.Name] = append(f.record.Made[c.Name], c.To)
	}
	if err := f.writeRecord(); err != nil {
		return err
	}
	for _, c := range changes {
		var err error
		switch path := filepath.Join(f.path, c.Name); {
		case c.To.Link != "":
			err = atomicfile.Symlink(c.To.Link, path)
		case c.To.Text != "":
			err = atomicfile.Write(path, []byte(c.To.Text))
		default:
			err = os.Remove(path)
		}
		if err != nil {
			return fmt.Errorf("%w; make room or fix the folder's permissions, then run this again", err)
		}
	}
	for name, made := range f.record.Made {
		if current, _ := f.read(name); current != (Entry{}) && slices.Contains(made, current) {
			f.record.Made[name] = []Entry{current}
		} else {
			delete(f.record.Made, name)
		}
	}
	f.record.Unfinished = false
	return f.writeRecord()
}

func (e Entry) String() string { return strings.TrimSpace(e.Link + e.Text) }
