package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// job is a host with eight GPUs, of which the caller may use 0, 1, 4 and 5.
func job() *discover.Driver {
	d := &discover.Driver{Module: "580.1"}
	for i, index := range []int{0, 1, -1, -1, 2, 3, -1, -1} {
		gpu := discover.GPU{Index: index, HostIndex: i, UUID: fmt.Sprintf("GPU-ab%dc-ffff", i), PCI: fmt.Sprintf("0000:%db:00.0", i)}
		if index < 0 {
			gpu.Unusable = "denied"
		}
		d.GPUs = append(d.GPUs, gpu)
	}
	return d
}

func TestChooseGPUs(t *testing.T) {
	for names, want := range map[string]string{
		"2": "[4]", "3,0,3": "[0 5]", "0,1,4,5": "[0 1 4 5]", "5": "[5]", "1-3": "[1 4 5]", "2-9999": `unknown GPU "4"`,
		"gpu-AB4C-FFFF": "[4]", "GPU-ab5": "[5]",
		"0000:1b:00.0": "[1]", "00000000:1B:00.0": "[1]", "4b:00.0": "[4]",
		"6": `unknown GPU "6"; use an index from 0 to 3`, "2,5": `unknown GPU "5"`, "-1": `unknown GPU "-1"`, "GPU-": "unknown GPU",
		"0001:1b:00.0": "unknown GPU", "GPU-ab": "the start of 8 GPUs' UUIDs", "GPU-ab2": "GPU 0000:2b:00.0: denied",
	} {
		gpus, err := Situation{
			Request: &request.Request{Asks: []request.Ask{{Mode: request.Listed, Names: strings.Split(names, ",")}}}, Drivers: []*discover.Driver{job()},
		}.chooseGPUs()
		var places []int
		for _, gpu := range gpus {
			places = append(places, gpu.HostIndex)
		}
		if got := fmt.Sprint(places, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", names, got, want)
		}
	}
}

func FuzzNames(f *testing.F) {
	for _, seed := range []string{"0,1,4,5", "1-3,GPU-ab5", "0:1,MIG-GPU-ab0/1/0", "0000:1b:00.0", "0x5ab32c7e"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, names string) {
		gpus := job().GPUs
		for i := range gpus {
			gpus[i].Vendor, gpus[i].Slices = request.NVIDIA, []discover.Slice{{GPUInstance: 1}, {Index: 1, Usability: discover.Usability{Unusable: "denied"}}}
		}
		chosen, _ := findNamed(strings.Split(names, ","), gpus)
		for _, gpu := range chosen {
			if gpu.Unusable != "" || len(gpu.Slices) != 1 || gpu.Slices[0].Unusable != "" {
				t.Fatalf("%q reaches outside the job: %+v", names, gpu)
			}
		}
	})
}
