package nomad

import (
	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// The vendors and the type, as the device plugins report them.
const nvidiaVendor, amdVendor, gpuType = "nvidia", "amd", "gpu"

func requestedDevices(gpus orchestrators.GPUs) []*api.RequestedDevice {
	var devices []*api.RequestedDevice
	request := func(vendor string, count int64) {
		if count > 0 {
			devices = append(devices, &api.RequestedDevice{Name: vendor + "/" + gpuType, Count: new(uint64(count))})
		}
	}
	request(nvidiaVendor, gpus.Nvidia)
	request(amdVendor, gpus.AMD)
	return devices
}

// asGPUs returns a number of devices as GPUs, which those of another kind are not.
func asGPUs(vendor, deviceType string, count int) (gpus orchestrators.GPUs) {
	switch {
	case deviceType != gpuType:
	case vendor == nvidiaVendor:
		gpus.Nvidia = int64(count)
	case vendor == amdVendor:
		gpus.AMD = int64(count)
	}
	return gpus
}

func healthyGPUs(devices []*api.NodeDeviceResource) (gpus orchestrators.GPUs) {
	for _, device := range devices {
		for _, instance := range device.Instances {
			if instance.Healthy {
				gpus = gpus.Plus(asGPUs(device.Vendor, device.Type, 1))
			}
		}
	}
	return gpus
}

func heldGPUs(devices []*api.AllocatedDeviceResource) (gpus orchestrators.GPUs) {
	for _, device := range devices {
		gpus = gpus.Plus(asGPUs(device.Vendor, device.Type, len(device.DeviceIDs)))
	}
	return gpus
}
