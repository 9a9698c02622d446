;;; Printing, in UTF-8. A port is the number of a standard stream.

(define (current-output-port) 1)
(define (current-error-port) 2)
(define (flush-output-port . port) (%fflush 0) (void))

(define (%port given)
  (let ((port (%optional given 1)))
    (%check (or (eq? port 1) (eq? port 2)) "expected an output port, got" port)
    port))

(define (%put-byte byte port)
  (if (eq? port 1) (%putchar byte) (let ((buffer (%buffer))) (%poke! buffer byte) (%write port buffer 1)))
  (void))

(define (%put-char char port)
  ;; `lead` marks the first byte, which has room for values under `room`.
  (let put ((code (char->integer char)) (lead 0) (room 128))
    (cond ((%< code room) (%put-byte (%+ lead code) port))
          ((eq? lead 0) (put (%quotient code 64) #xc0 32) (%put-byte (%+ 128 (%and code 63)) port))
          (else (put (%quotient code 64) (%+ lead room) (%quotient room 2))
                (%put-byte (%+ 128 (%and code 63)) port)))))

(define (%put text port)
  (do ((i 0 (%+ i 1))) ((= i (string-length text))) (%put-char (string-ref text i) port)))

(define (write-char char . port) (%put-char char (%port port)))
(define (write-string text . port) (%put text (%port port)))
(define (newline . port) (%put-char #\newline (%port port)))
(define (display x . port) (%print x #f (%port port)))
(define (write x . port) (%print x #t (%port port)))

(define (%print x quoting? port)
  (cond ((pair? x)
         (%put "(" port)
         (let loop ((x x))
           (%print (car x) quoting? port)
           (cond ((pair? (cdr x)) (%put " " port) (loop (cdr x)))
                 ((not (null? (cdr x))) (%put " . " port) (%print (cdr x) quoting? port))))
         (%put ")" port))
        ((vector? x) (%put "#" port) (%print (vector->list x) quoting? port))
        ((and quoting? (string? x))
         (%put "\"" port)
         (do ((i 0 (%+ i 1))) ((= i (string-length x))) (%put-escaped (string-ref x i) port))
         (%put "\"" port))
        ((and quoting? (char? x))
         (%put "#\\" port)
         (%print (case x ((#\space) "space") ((#\newline) "newline") ((#\tab) "tab") (else x)) #f port))
        ((char? x) (%put-char x port))
        (else (%put (%atom->string x) port))))

(define (%put-escaped char port)
  (case char
    ((#\" #\\) (%put "\\" port) (%put-char char port))
    ((#\newline) (%put "\\n" port))
    (else (%put-char char port))))

(define (%atom->string x)
  (cond ((string? x) x)
        ((number? x) (number->string x))
        ((symbol? x) (symbol->string x))
        ((null? x) "()")
        ((boolean? x) (if x "#t" "#f"))
        ((procedure? x) "#<procedure>")
        ((eq? x (void)) "#<unspecified>")
        ((%record-of? (%promise) x) "#<promise>")
        ((%record-of? (%values) x) "#<values>")
        ((eof-object? x) "#<eof>")
        (else (string-append "#<" (symbol->string (car (%load x %record 0))) ">"))))

;; What the prompt does with a result.
(define (%show x)
  (cond ((%record-of? (%values) x) (for-each %show (%load x %record 1)))
        ((not (eq? x (void))) (write x) (newline))))
