package linkdir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gpu-hook/gpu-hook/internal/atomicfile"
)

const (
	recordName   = ".gpu-hook.json"
	recordFormat = 1
)

// record is what a folder remembers between refreshes.
type record struct {
	Format       int    `json:"format"`
	Capabilities string `json:"capabilities"`
	// Made holds each entry that was made, and during a refresh also its successor.
	Made       map[string][]Entry `json:"made"`
	Unfinished bool               `json:"unfinished,omitempty"`
}

func (f *Folder) readRecord() error {
	path := filepath.Join(f.path, recordName)
	f.record = record{Format: recordFormat, Made: map[string][]Entry{}}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(data, &f.record)
	}
	if err == nil && (f.record.Format != recordFormat || f.record.Made == nil) {
		err = fmt.Errorf("it is not in format %d", recordFormat)
	}
	for name := range f.record.Made {
		if name != filepath.Base(name) || name[0] == '.' {
			err = fmt.Errorf("%q is no name in the folder", name)
		}
	}
	if err != nil {
		return fmt.Errorf("read %q: %w; empty the folder, then run `gpu-hook link` again", path, err)
	}
	return nil
}

func (f *Folder) writeRecord() error {
	data, err := json.MarshalIndent(f.record, "", "  ")
	if err == nil {
		err = atomicfile.Write(filepath.Join(f.path, recordName), append(data, '\n'))
	}
	if err != nil {
		return fmt.Errorf("%w; name a folder that you may write", err)
	}
	return nil
}
