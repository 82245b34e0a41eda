package harness

import (
	"bytes"
	"encoding/json"
	"net/http"

	"github.com/openfaas/faas-provider/logs"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

// LogsPath is where the function's logs are read, with more parameters such as "&tail=1".
func (f *Function) LogsPath(parameters string) string {
	return "/system/logs?name=" + f.Name + "&namespace=" + f.Namespace + parameters
}

// Logs reads a reply that does not follow.
func (f *Function) Logs(t T, parameters string) []logs.Message {
	t.Helper()
	var messages []logs.Message
	body := f.Client.Get(t, f.LogsPath("&follow=false"+parameters)).Want(t, http.StatusOK).Body
	for decoder := json.NewDecoder(bytes.NewReader(body)); decoder.More(); {
		var message logs.Message
		must.OK(t, decoder.Decode(&message))
		messages = append(messages, message)
	}
	return messages
}

// Print has one replica write the text to its standard output.
func (f *Function) Print(t T, text string) {
	t.Helper()
	f.Client.Do(t, http.MethodPost, f.Path("/print"), text).Want(t, http.StatusOK)
}
