package main

// A small client and informer on the standard library alone, so that the operators compile in seconds.

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"sync"
	"time"
)

type Meta struct {
	Name              string            `json:"name,omitempty"`
	GenerateName      string            `json:"generateName,omitempty"`
	UID               string            `json:"uid,omitempty"`
	ResourceVersion   string            `json:"resourceVersion,omitempty"`
	DeletionTimestamp string            `json:"deletionTimestamp,omitempty"`
	Labels            map[string]string `json:"labels,omitempty"`
	Finalizers        []string          `json:"finalizers,omitempty"`
	OwnerReferences   []Fields          `json:"ownerReferences,omitempty"`
}

type Fields = map[string]any

type Object struct {
	Metadata Meta     `json:"metadata"`
	Spec     Fields   `json:"spec,omitempty"`
	Status   any      `json:"status,omitempty"`
	Items    []Object `json:"items,omitempty"`
}

var kubeconfig, _ = os.ReadFile(os.Getenv("KUBECONFIG"))

func setting(name string) string {
	return string(regexp.MustCompile(name + `"?: "?([^"\s]+)`).FindSubmatch(kubeconfig)[1])
}

var client = func() *http.Client {
	authority, _ := base64.StdEncoding.DecodeString(setting("certificate-authority-data"))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
}()

func send(method, path string, body any) (*http.Response, error) {
	var content bytes.Buffer
	if body != nil {
		json.NewEncoder(&content).Encode(body)
	}
	request, _ := http.NewRequest(method, setting("server")+path, &content)
	request.Header.Set("Authorization", "Bearer "+setting("token"))
	request.Header.Set("Content-Type", "application/json")
	if method == "PATCH" {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	return client.Do(request)
}

// call returns nil for the tolerated status, and panics on any other failure. The work loop then tries again.
func call(method, path string, body any, tolerated int) *Object {
	response, err := send(method, path, body)
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	if response.StatusCode == tolerated {
		return nil
	}
	if response.StatusCode >= 300 {
		panic(fmt.Errorf("%s %s: %s", method, path, response.Status))
	}
	var reply Object
	json.NewDecoder(response.Body).Decode(&reply)
	return &reply
}

// succeeds runs a function, and reports whether it ended without a panic.
func succeeds(function func()) (ok bool) {
	defer func() {
		if failure := recover(); failure != nil {
			fmt.Println(failure)
		}
	}()
	function()
	return true
}

// Informer caches a collection as client-go's does: its first list accepts any version.
type Informer struct {
	path    string
	changed func()
	lock    sync.Mutex
	objects map[string]Object
}

func follow(path string, changed func()) *Informer {
	informer := &Informer{path: path, changed: changed}
	var version string
	for !succeeds(func() { version = informer.list("0") }) {
		time.Sleep(time.Second)
	}
	go func() {
		for {
			succeeds(func() { informer.watch(version) })
			for !succeeds(func() { version = informer.list("") }) {
				time.Sleep(time.Second)
			}
		}
	}()
	return informer
}

func (informer *Informer) list(version string) string {
	listing := call("GET", informer.path+"?resourceVersion="+version, nil, 0)
	informer.lock.Lock()
	defer informer.changed()
	defer informer.lock.Unlock()
	informer.objects = map[string]Object{}
	for _, object := range listing.Items {
		informer.objects[object.Metadata.Name] = object
	}
	return listing.Metadata.ResourceVersion
}

func (informer *Informer) watch(version string) {
	response, err := send("GET", informer.path+"?watch=1&resourceVersion="+version, nil)
	if err != nil {
		return
	}
	defer response.Body.Close()
	for events := json.NewDecoder(response.Body); response.StatusCode == 200; {
		var event struct {
			Type   string
			Object Object
		}
		if events.Decode(&event) != nil || event.Type == "ERROR" {
			return
		}
		informer.lock.Lock()
		informer.objects[event.Object.Metadata.Name] = event.Object
		if event.Type == "DELETED" {
			delete(informer.objects, event.Object.Metadata.Name)
		}
		informer.lock.Unlock()
		informer.changed()
	}
}

func (informer *Informer) all() (objects []Object) {
	informer.lock.Lock()
	defer informer.lock.Unlock()
	for _, object := range informer.objects {
		objects = append(objects, object)
	}
	return objects
}
