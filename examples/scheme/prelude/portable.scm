;;; What differs between systems, for WebAssembly and Windows.

;; Every call is followed by a test of the flag, so an escape returns until it meets its `%catch`.
(define (call-with-current-continuation receiver)
  (let* ((outer %escapes) (escape (cons #f #f)))
    (set! %escapes (cons escape outer))
    (%catch (lambda () (set-cdr! escape (receiver (lambda results (%escape escape (apply values results)))))))
    (when (car escape) (%escaping! 0))
    (unless (%escaping?) (set! %escapes outer))
    (cdr escape)))

(define (%jump escape) (set-car! escape #t) (%escaping! 1))

(define (%quit status)
  (set! %escapes (last-pair %escapes))
  (%escape (car %escapes) status))

;; The stack's size is set as a program is linked: by `main.rs` on Windows, and by Rootward in WebAssembly.
(define (%grow-stack) (if (%< 32 %fixnum-bits) 100000000 8000000))

(define (current-second) (error "there is no clock on this target"))
(define (current-jiffy) (current-second))
(define (jiffies-per-second) 1)
