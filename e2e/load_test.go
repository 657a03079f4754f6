package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// deviceFilters lists the machine's device programs that are newer than an ID.
func deviceFilters(after ebpf.ProgramID) (ids []ebpf.ProgramID) {
	for id, err := ebpf.ProgramGetNextID(after); err == nil; id, err = ebpf.ProgramGetNextID(id) {
		if program, err := ebpf.NewProgramFromID(id); err == nil {
			if program.Type() == ebpf.CGroupDevice {
				ids = append(ids, id)
			}
			program.Close()
		}
	}
	return ids
}

// These run before the parallel tests, whose own filters they would count.
// `make test-load` sets LOAD_STARTS to 1000.
func TestManyStartsAtOnce(t *testing.T) {
	const atOnce = 64
	starts, err := strconv.Atoi(cmp.Or(os.Getenv("LOAD_STARTS"), "128"))
	testbed.Must(t, err)
	requests := []struct{ devices, capabilities, want string }{
		{"all", "", "allowed allowed allowed " + version + " absent"},
		{"0", "utility", "denied denied allowed absent absent"},
		{testbed.UUID(1), "compute,graphics", "denied allowed denied " + version + " " + version},
		{"none", "video", "denied denied denied " + version + " absent"},
		{"void", "", "denied denied denied absent absent"},
	}
	for _, roots := range []string{"separate roots", "one shared root"} {
		t.Run(roots, func(t *testing.T) {
			bed := testbed.New(t, testbed.V2)
			s := &scene{Bed: bed, t: t, host: bed.Host(2, 0, 1), image: bed.SmallImage(), runtime: "runc"}
			machine := testbed.Tree{T: s, Root: "/"}
			before, same := append([]ebpf.ProgramID{0}, deviceFilters(0)...), s.unchanged(s.host.Tree)
			mounts, base := machine.Read("/proc/thread-self/mountinfo"), s.image
			for done := 0; done < starts; done += atOnce {
				// The shared root is fresh for each wave, so that its starts race to change it.
				commands, undo := make([]*exec.Cmd, min(atOnce, starts-done)), []func(){}
				for i := range commands {
					if i == 0 || roots == "separate roots" {
						s.image = base
						undo = append(undo, s.layered())
					}
					r := requests[(done+i)%len(requests)]
					commands[i] = s.plain().Ask(r.devices).Annotate("gpu-hook.capabilities", r.capabilities).
						Command("sh", "-c", "echo $(probe make 195:0 195:1 195:2; probe load libcuda.so.1 libGLX_nvidia.so.0)")
				}
				results := make([]testbed.Result, len(commands))
				var wave sync.WaitGroup
				for i, command := range commands {
					s.Go(&wave, func() { results[i] = testbed.Finish(command) })
				}
				wave.Wait()
				for i, result := range results {
					s.want(result.OK(s), requests[(done+i)%len(requests)].want)
				}
				for _, unmount := range undo {
					unmount()
				}
			}
			same()
			s.want(machine.Read("/proc/thread-self/mountinfo"), mounts)
			s.Eventually(func() testbed.Result {
				if left := deviceFilters(before[len(before)-1]); len(left) > 0 {
					return testbed.Result{Err: fmt.Errorf("device filters are left: %v", left)}
				}
				return testbed.Result{}
			})
			s.want(strings.TrimSpace(testbed.Run("find", s.CgroupFolder(s.Cgroup), "-mindepth", "1", "-type", "d").OK(s)), "")
		})
	}
}
