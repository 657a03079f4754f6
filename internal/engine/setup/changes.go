package setup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/atomicfile"
	"github.com/gpu-hook/gpu-hook/internal/glob"
)

// Change is one atomic step. With neither Content nor Link, it removes Path.
type Change struct {
	// Path leads to the file from where this program runs.
	Path    string
	Content []byte
	Link    string
}

func (c Change) String() string {
	switch {
	case c.Link != "":
		return "link " + c.Path + " -> " + c.Link
	case c.Content != nil:
		return "write " + c.Path
	}
	return "remove " + c.Path
}

// Changes is all that a command would do to a tree. Nothing happens before
// Apply, so a file that does not parse stops the command with nothing changed.
type Changes struct {
	List []Change
	// Notes tell the administrator what was left out, and what to do next.
	Notes []string
	root  string
}

// NewChanges takes "/" for the running machine.
func NewChanges(root string) *Changes { return &Changes{root: root} }

// resolve follows links inside the tree, so a linked config file is changed where it lies.
func (c *Changes) resolve(file string) string {
	resolved, _ := securejoin.SecureJoin(c.root, file) // a loop gives "", which is absent
	return resolved
}

// name is resolve for a link itself.
func (c *Changes) name(file string) string {
	return filepath.Join(c.resolve(path.Dir(file)), path.Base(file))
}

func (c *Changes) exists(file string) bool {
	_, err := os.Stat(c.resolve(file))
	return err == nil
}

// read returns nil for a file that is absent.
func (c *Changes) read(file string) ([]byte, error) {
	content, err := os.ReadFile(c.resolve(file))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%w; run this as root", err)
	}
	return content, nil
}

func (c *Changes) glob(pattern string) []string {
	list := func(folder string) (names []string) {
		entries, _ := os.ReadDir(c.resolve(folder))
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names
	}
	return glob.Tree{List: list, Exists: c.exists}.Expand(pattern)
}

func (c *Changes) readlink(file string) string {
	target, _ := os.Readlink(c.name(file))
	return target
}

func (c *Changes) write(file string, content []byte) {
	if current, _ := c.read(file); current == nil || !bytes.Equal(current, content) {
		c.List = append(c.List, Change{Path: c.resolve(file), Content: append([]byte{}, content...)})
	}
}

func (c *Changes) link(file, target string) {
	if c.readlink(file) != target {
		c.List = append(c.List, Change{Path: c.name(file), Link: target})
	}
}

func (c *Changes) remove(file string) {
	if _, err := os.Lstat(c.name(file)); err == nil && !slices.ContainsFunc(c.List, func(other Change) bool { return other.Path == c.name(file) }) {
		c.List = append(c.List, Change{Path: c.name(file)})
	}
}

func (c *Changes) note(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

// Apply makes the changes in order. After a failure, the same command finishes the rest.
func (c *Changes) Apply() error {
	for _, change := range c.List {
		err := atomicfile.MkdirAll(filepath.Dir(change.Path))
		switch {
		case err != nil:
		case change.Link != "":
			err = atomicfile.Symlink(change.Link, change.Path)
		case change.Content != nil:
			err = atomicfile.Write(change.Path, change.Content)
		default:
			err = os.Remove(change.Path)
		}
		if errors.Is(err, unix.EACCES) {
			return fmt.Errorf("%s: permission denied; run this as root", change)
		}
		if err != nil {
			return fmt.Errorf("%s: %w; mend that, then run this again", change, err)
		}
	}
	return nil
}
