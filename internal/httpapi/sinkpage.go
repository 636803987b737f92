package httpapi

import "net/http"

func (a api) addSinkPageRoutes(*http.ServeMux) {}
