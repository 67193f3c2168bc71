// Makes a ConfigMap at the start, after a short sleep, and then every hour. It also ticks for nothing, as client-go does.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"
)

func setting(name string) string {
	config, _ := os.ReadFile(os.Getenv("KUBECONFIG"))
	return string(regexp.MustCompile(name + `: (\S+)`).FindSubmatch(config)[1])
}

func main() {
	fmt.Println("started", time.Now().UTC().Format(time.DateOnly))
	for first := time.Now().UnixNano(); time.Now().UnixNano() == first; { // client-go names Events by it.
	}
	authority, _ := base64.StdEncoding.DecodeString(setting("certificate-authority-data"))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}, Timeout: time.Minute}
	go func() {
		for range time.Tick(500 * time.Millisecond) {
		}
	}()
	time.Sleep(100 * time.Millisecond)
	for {
		body := fmt.Sprintf(`{"metadata": {"name": "at-%s"}}`, time.Now().UTC().Format("15-04"))
		url := setting("server") + "/api/v1/namespaces/default/configmaps"
		request, _ := http.NewRequest("POST", url, strings.NewReader(body))
		request.Header.Set("Authorization", "Bearer "+setting("token"))
		request.Header.Set("Content-Type", "application/json")
		reply, err := client.Do(request)
		if err != nil {
			panic(err)
		}
		reply.Body.Close()
		time.Sleep(time.Hour)
	}
}
