;;; Calls, escapes, errors, and the start of a program.

;; The parameters are those of a closure's entry, of which the first `required` are taken.
(define (%rest-arguments required count first second third more)
  (define (prepend index argument rest)
    (if (and (%< index count) (not (%< index required))) (cons argument rest) rest))
  (prepend 0 first (prepend 1 second (prepend 2 third more))))

(define (apply procedure first . others) (apply/2 procedure (%spread first others)))

(define (%spread first others)
  (if (null? others) first (cons first (%spread (car others) (cdr others)))))

(define (apply/2 procedure arguments)
  (unless (procedure? procedure) (%not-a-procedure procedure))
  (%check (list? arguments) "apply: expected a list, got" arguments)
  (let ((count (length arguments)))
    (%call procedure count
           (and (> count 0) (car arguments))
           (and (> count 1) (cadr arguments))
           (and (> count 2) (caddr arguments))
           (if (> count 3) (list-copy (cdddr arguments)) '()))))

(%define-inline (values/1 only) only)
(define (values . all)
  (if (and (pair? all) (null? (cdr all))) (car all) (%new %record (%values) all)))

(define (call-with-values producer consumer)
  (let ((result (producer)))
    (if (%record-of? (%values) result) (apply consumer (%load result %record 1)) (consumer result))))

;;; A continuation can only escape: it is good until its call/cc returns.

;; Innermost first: a pair with the result in its cdr for each call/cc that is running, and the
;; `after` of each dynamic-wind.
(define %escapes '())

(define (call/cc receiver) (call-with-current-continuation receiver))

(define (%escape escape result)
  (unless (memq escape %escapes) (error "a continuation is called after its call/cc has returned"))
  (do () ((eq? (car %escapes) escape)) (%leave))
  (set-cdr! escape result)
  (%jump escape))

(define (%leave)
  (let ((innermost (car %escapes)))
    (set! %escapes (cdr %escapes))
    (when (procedure? innermost) (innermost))))

(define (dynamic-wind before thunk after)
  (before)
  (set! %escapes (cons (lambda () (after)) %escapes))
  (let ((result (thunk))) (%leave) result))

;; For case-lambda.
(define (%takes? formals arguments)
  (if (pair? formals)
      (and (pair? arguments) (%takes? (cdr formals) (cdr arguments)))
      (or (symbol? formals) (null? arguments))))

;;; Errors

(define (error message . irritants)
  (flush-output-port)
  (let ((port (current-error-port)))
    (display "error: " port)
    (display message port)
    (for-each (lambda (irritant) (write-char #\space port) (write irritant port)) irritants)
    (newline port))
  (%escape (car (last-pair %escapes)) 1))

(define (%fail message culprit) (error message culprit))
(define (%unbound name) (error (string-append "unbound variable: " name)))
(define (%not-a-procedure x) (error "call of a non-procedure:" x))
(define (%wrong-count name expected count) (%count-error name ": expected " expected count))
(define (%too-few-arguments name expected count) (%count-error name ": expected at least " expected count))

(define (%count-error name words expected count)
  (error (string-append name words (number->string expected) (if (= expected 1) " argument" " arguments") ", got")
         count))

;;; The stack

(define %stack-limit 0)

(%define-inline (%check-stack)
  (when (%< (%stack-pointer) %stack-limit) (%stack-overflow) (%unreachable)))

(define (%stack-overflow)
  (set! %stack-limit 0)
  (error "the stack is full; does a recursion never end?"))

;; Gives the exit status.
(define (%run program)
  (%make-c-buffer)
  (set! %stack-limit (- (%stack-pointer) (* (quotient (%grow-stack) 8) 7)))
  (let ((status (call/cc (lambda (abort) (program) 0))))
    (flush-output-port)
    status))

(define (exit . status)
  (flush-output-port)
  (%quit (cond ((null? status) 0) ((%fixnum? (car status)) (car status)) ((car status) 0) (else 1))))

(define (%time thunk)
  (let* ((start (current-jiffy)) (result (thunk)))
    (flush-output-port)
    (display (quotient (- (current-jiffy) start) 1000) (current-error-port))
    (display " ms of CPU time\n" (current-error-port))
    result))
