package inode

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestReadFileAndNames(t *testing.T) {
	folder := t.TempDir()
	var want []string
	for size := range 300 {
		name, content := fmt.Sprint("a-file-of-size-", size), bytes.Repeat([]byte{byte(size)}, size*64)
		if err := os.WriteFile(filepath.Join(folder, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadFile(filepath.Join(folder, name)); err != nil || !bytes.Equal(got, content) {
			t.Errorf("%s: got %d bytes, %v", name, len(got), err)
		}
		want = append(want, name)
	}
	if _, err := ReadFile(folder); err == nil {
		t.Error("a folder was read as a file")
	}
	file, err := Open(folder)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	slices.Sort(want)
	if got, err := file.Names(len(want)); err != nil || !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		t.Errorf("got %d names, %v; want %d", len(got), err, len(want))
	}
}
