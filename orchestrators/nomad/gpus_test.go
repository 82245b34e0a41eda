package nomad

import (
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func TestOnlyHealthyGPUsAreRoom(t *testing.T) {
	node := nodeWith(1000, 1)
	node.NodeResources.Devices = []*api.NodeDeviceResource{
		{Vendor: "nvidia", Type: "gpu", Instances: []*api.NodeDevice{{Healthy: true}, {}, {Healthy: true}}},
		{Vendor: "amd", Type: "fpga", Instances: []*api.NodeDevice{{Healthy: true}}},
	}
	held := heldGPUs([]*api.AllocatedDeviceResource{{Vendor: "nvidia", Type: "gpu", DeviceIDs: []string{"a"}}})
	if free := capacity(node).Minus(orchestrators.Amount{GPUs: held}).GPUs; free != (orchestrators.GPUs{Nvidia: 1}) {
		t.Errorf("%+v are free", free)
	}
	taken := &api.AllocationMetric{DimensionExhausted: map[string]int{"devices: no devices match request": 1}}
	if fault := placementFault(taken); fault.Kind != orchestrators.NoRoom {
		t.Errorf("with every GPU taken, got %+v", fault)
	}
}
